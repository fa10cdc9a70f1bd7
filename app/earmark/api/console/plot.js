// Paints a timeline: the waveform, the spectrogram, a track for each class, and the time axis.
// Sizes are CSS pixels.

import { clock } from "./format.js";

const WAVE_HEIGHT = 80;
const SPECTROGRAM_HEIGHT = 128;
export const TRACKS_TOP = WAVE_HEIGHT + SPECTROGRAM_HEIGHT + 6;
export const TRACK_HEIGHT = 34;
export const AXIS_HEIGHT = 24;
const BAR_PITCH = 3;
const MARKED_HERTZ = [500, 2000, 5000, 15_000];
const MIN_TICK_GAP = 70;
const TICK_SECONDS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600];

/** `tracks` maps each label to the bottom of its track. */
export function plot(canvas, analysis, tracks, player) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);

  const { start, span } = player.view;
  const { color: ink, fontFamily } = getComputedStyle(canvas);
  const { color: strongInk, backgroundColor: paper } = getComputedStyle(canvas.closest(".card"));
  pen.font = `11px ${fontFamily}`;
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
      if (tracks.has(label)) paint(player.colour(label), 1);
      else paint(ink, 0.45);
      pen.fillRect(left, (WAVE_HEIGHT - size) / 2, BAR_PITCH - 1, size);
    }
  }

  function spectrogram() {
    const picture = analysis.spectrogram?.picture(start, start + span, width, strongInk);
    if (!picture) return;
    const [left, right] = [x(picture.start), x(picture.end)];
    paint(ink, 1);
    pen.drawImage(picture.canvas, left, WAVE_HEIGHT, right - left, SPECTROGRAM_HEIGHT);
    for (const hertz of MARKED_HERTZ) {
      const level = WAVE_HEIGHT + SPECTROGRAM_HEIGHT * (1 - analysis.spectrogram.heightOf(hertz));
      const text = `${hertz / 1000} kHz`;
      paint(paper, 0.8);
      pen.fillRect(0, level - 7, pen.measureText(text).width + 6, 14);
      paint(strongInk, 1);
      pen.fillText(text, 3, level + 4);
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

  function track(bottom, label) {
    const colour = player.colour(label) || ink;
    const floor = bottom - 7;
    const y = (value) => floor - value * (TRACK_HEIGHT - 12);
    const points = curve(label);
    const path = new Path2D();
    points.forEach(({ left, value }, at) => {
      const before = points[at - 1];
      if (!before) return path.moveTo(left, y(value));
      const between = (before.left + left) / 2;
      path.bezierCurveTo(between, y(before.value), between, y(value), left, y(value));
    });
    paint(colour, 0.9);
    pen.stroke(path);
    path.lineTo(points.at(-1).left, floor);
    path.lineTo(points[0].left, floor);
    paint(colour, 0.22);
    pen.fill(path);

    const threshold = analysis.thresholdOf(label);
    paint(ink, 0.5);
    for (let left = 0; threshold && left < width; left += 6) pen.fillRect(left, y(threshold), 2, 1);

    pen.beginPath();
    for (const event of events.filter((event) => event.label === label)) {
      const [left, right] = [x(event.start), x(Math.min(event.end, analysis.duration))];
      pen.roundRect(left, floor + 1, Math.max(right - left, 2), 5, 2.5);
    }
    paint(colour, 1);
    pen.fill();
  }

  axis();
  waveform();
  spectrogram();
  if (frames.length) tracks.forEach(track);
}
