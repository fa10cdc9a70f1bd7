// Everything on the page is built from nodes and text, never from markup, so a label or a file
// name can only ever be text.

export const byId = (id) => document.getElementById(id);

/** `element("p.muted.small", {title: "…"}, "text", node)`. Falsy children are left out. */
export function element(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = Object.assign(document.createElement(tag), properties);
  node.classList.add(...classes);
  node.append(...children.flat().filter(Boolean));
  return node;
}

export const button = (text, onclick, properties = {}) =>
  element("button.small", { onclick, ...properties }, text);

export const caution = (text) => element("span.chip.caution", {}, text);

/** `columns` maps each heading to a function that gives a row's cell. */
export function table(rows, columns) {
  const heading = (name) => element("th", { scope: "col" }, name);
  const cells = (row) =>
    Object.entries(columns).map(([name, content]) => {
      const cell = element("td", {}, element("div", {}, content(row)));
      cell.dataset.column = name;
      return cell;
    });
  return element(
    "table",
    {},
    element("thead", {}, element("tr", {}, Object.keys(columns).map(heading))),
    element("tbody", {}, rows.map((row) => element("tr", {}, cells(row)))),
  );
}

export function problemNote(error, ...buttons) {
  const wantsKey = [401, 403].includes(error.status);
  return element(
    "div.problem",
    { role: "alert" },
    element("p", {}, error.message),
    wantsKey && button("Enter a key", askForKey, { type: "button" }),
    buttons,
  );
}

export const askForKey = () => byId("key-dialog").showModal();

/** Makes `opener` open the hidden file `input`. The same file can be chosen twice in a row. */
export function filePicker(opener, input, onFiles) {
  opener.onclick = () => input.click();
  input.onchange = () => {
    if (input.files.length) onFiles([...input.files]);
    input.value = "";
  };
}

export function save(content, download) {
  // The type keeps the browser from ever showing a bundle's report as a page of this origin.
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  element("a", { href, download }).click();
  URL.revokeObjectURL(href);
}
