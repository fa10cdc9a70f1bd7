import { Spectrogram } from "./console/spectrogram.js";

const MARKED_KILOHERTZ = [0.5, 1, 2, 4, 8, 16, 32, 64];

export function drawSpectrogram(canvas, { spectrum, heard }) {
  const { clientWidth: width, clientHeight: height } = canvas;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const { color: ink, fontFamily } = getComputedStyle(canvas);

  const spectrogram = new Spectrogram(spectrum.bands);
  spectrogram.append(spectrum);
  const picture = spectrogram.picture(0, heard.seconds, width, ink);
  if (picture) pen.drawImage(picture.canvas, 0, 0, (picture.end / heard.seconds) * width, height);

  const paper = getComputedStyle(canvas.parentElement).backgroundColor;
  Object.assign(pen, { font: `11px ${fontFamily}`, fillStyle: ink, strokeStyle: paper, lineWidth: 4 });
  for (const kilohertz of MARKED_KILOHERTZ) {
    const top = height * (1 - spectrogram.heightOf(1000 * kilohertz));
    pen.strokeText(`${kilohertz} kHz`, 4, top + 4);
    pen.fillText(`${kilohertz} kHz`, 4, top + 4);
  }
}
