export const percent = (share, digits = 0) =>
  Number.isFinite(share) ? `${(100 * share).toFixed(digits)}%` : "–";

/** A share that someone chose, with all its digits: 0.004 is "0.4%". */
export const exactPercent = (share) => `${Number((100 * share).toPrecision(10))}%`;

export const count = (number, noun) =>
  `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export const date = (iso) =>
  new Date(iso).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

/** 75.26 is "1:15.3", and 3675 with no digits "1:01:15". */
export function clock(seconds, digits = 1) {
  const [whole, fraction] = seconds.toFixed(digits).split(".");
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  const two = (number) => String(number).padStart(2, "0");
  const head = hours ? `${hours}:${two(minutes)}` : minutes;
  return `${head}:${two(whole % 60)}${fraction ? `.${fraction}` : ""}`;
}
