// Paints a timeline: the waveform, a track for each class, and the time axis. Sizes are CSS pixels.

import { clock } from "./format.js";

export const WAVE_HEIGHT = 104;
export const TRACK_HEIGHT = 34;
export const AXIS_HEIGHT = 24;
const BAR_PITCH = 3;
const MIN_TICK_GAP = 70;
const TICK_SECONDS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600];

export function plot(canvas, analysis, tracks, player) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);

  const { start, span } = player.view;
  const { color: ink, fontFamily } = getComputedStyle(canvas);
  const x = (seconds) => ((seconds - start) / span) * width;
  const secondsAt = (left) => start + (left / width) * span;
  const frames = analysis.framesBetween(start, start + span);
  const events = analysis.events.filter((event) => event.end > start && event.start < start + span);

  function paint(colour, alpha) {
    Object.assign(pen, { fillStyle: colour, strokeStyle: colour, globalAlpha: alpha });
  }

  function axis() {
    const least = (span * MIN_TICK_GAP) / width;
    const step = TICK_SECONDS.find((seconds) => seconds >= least) ?? 86_400;
    pen.font = `11px ${fontFamily}`;
    for (let tick = Math.ceil(start / step); tick * step < start + span; tick++) {
      const [left, text] = [Math.round(x(tick * step)), clock(tick * step, step < 1 ? 1 : 0)];
      paint(ink, 0.12);
      pen.fillRect(left, 0, 1, height - 4);
      paint(ink, 1);
      if (left + 5 + pen.measureText(text).width < width) pen.fillText(text, left + 5, height - 6);
    }
  }

  function waveform() {
    const end = Math.min(width, x(analysis.duration));
    for (let left = 0; left < end; left += BAR_PITCH) {
      const { level, seconds } = analysis.peak(secondsAt(left), secondsAt(left + BAR_PITCH));
      // The power lifts quiet sounds into view beside loud ones.
      const size = Math.max((level / (analysis.loudest || 1)) ** 0.7 * (WAVE_HEIGHT - 12), 1);
      const label = analysis.nearestFrame(seconds)?.label;
      if (tracks.includes(label)) paint(player.colour(label), 1);
      else paint(ink, 0.45);
      pen.fillRect(left, (WAVE_HEIGHT - size) / 2, BAR_PITCH - 1, size);
    }
  }

  /** A point for each frame or, where frames crowd, the highest in each bar's width. */
  function curve(label) {
    const points = [];
    for (const { middle, probabilities } of frames) {
      const [left, value, last] = [x(middle), probabilities[label] ?? 0, points.at(-1)];
      if (last && left - last.left < BAR_PITCH) last.value = Math.max(last.value, value);
      else points.push({ left, value });
    }
    const [first, last] = [points[0], points.at(-1)];
    const end = Math.max(last.left, analysis.summary ? Math.min(x(analysis.duration), width) : 0);
    return [{ ...first, left: Math.min(first.left, 0) }, ...points, { ...last, left: end }];
  }

  function track(label, index) {
    const top = WAVE_HEIGHT + index * TRACK_HEIGHT;
    const floor = top + TRACK_HEIGHT - 7;
    const y = (value) => floor - value * (TRACK_HEIGHT - 12);
    const points = curve(label);
    const path = new Path2D();
    points.forEach(({ left, value }, at) => {
      const before = points[at - 1];
      if (!before) return path.moveTo(left, y(value));
      const between = (before.left + left) / 2;
      path.bezierCurveTo(between, y(before.value), between, y(value), left, y(value));
    });
    paint(player.colour(label), 0.9);
    pen.stroke(path);
    path.lineTo(points.at(-1).left, floor);
    path.lineTo(points[0].left, floor);
    paint(player.colour(label), 0.22);
    pen.fill(path);

    pen.beginPath();
    for (const event of events.filter((event) => event.label === label)) {
      pen.roundRect(x(event.start), floor + 1, Math.max(x(event.end) - x(event.start), 2), 5, 2.5);
    }
    paint(player.colour(label), 1);
    pen.fill();
  }

  axis();
  waveform();
  if (frames.length) tracks.forEach(track);
}
