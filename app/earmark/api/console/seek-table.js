// An mp3 or a bare AAC file is a chain of packets with no times in them. A browser seeks in one by
// guessing from the bit rate, which is seconds off where that varies. So the packets are counted.

const MP3_RATES = [44_100, 48_000, 32_000];
const MPEG1_KILOBITS = [0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320];
const MPEG2_KILOBITS = [0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160];
const AAC_RATES = [96e3, 88.2e3, 64e3, 48e3, 44.1e3, 32e3, 24e3, 22.05e3, 16e3, 12e3, 11_025, 8e3];

const ENTRY_SECONDS = 0.1;
const MIN_SECONDS = 2; // a chain this long is no accident
const READ_BYTES = 1 << 20;
const LOOKAHEAD_BYTES = 1 << 14; // more than a packet and the next one's header
const MAX_LEADING_BYTES = 1 << 16;
// Packets that are parted more than this are inside a container, which has times of its own.
const [GAPS_A_SECOND, SPARE_GAPS] = [0.05, 3];

function mp3Packet(bytes, at) {
  const [second, third] = [bytes[at + 1], bytes[at + 2]];
  if (bytes[at] !== 0xff || (second & 0xe6) !== 0xe2) return null;
  const divisor = [4, NaN, 2, 1][(second >> 3) & 3]; // MPEG 2.5, none, 2 and 1
  const [samples, kilobits] = divisor === 1 ? [1152, MPEG1_KILOBITS] : [576, MPEG2_KILOBITS];
  const rate = MP3_RATES[(third >> 2) & 3] / divisor;
  const size = Math.floor((125 * kilobits[third >> 4] * samples) / rate);
  return size ? { size: size + ((third >> 1) & 1), seconds: samples / rate } : null;
}

function aacPacket(bytes, at) {
  if (bytes[at] !== 0xff || (bytes[at + 1] & 0xf6) !== 0xf0) return null;
  const size = ((bytes[at + 3] & 3) << 11) | (bytes[at + 4] << 3) | (bytes[at + 5] >> 5);
  const seconds = (1024 * ((bytes[at + 6] & 3) + 1)) / AAC_RATES[(bytes[at + 2] >> 2) & 15];
  return size && seconds ? { size, seconds } : null;
}

const packetAt = (bytes, at) => mp3Packet(bytes, at) ?? aacPacket(bytes, at);

/** The size of an ID3 tag, whose picture may hold anything. */
function tagSize(bytes, at) {
  if (bytes[at] !== 0x49 || bytes[at + 1] !== 0x44 || bytes[at + 2] !== 0x33) return 0;
  return 10 + bytes.subarray(at + 6, at + 10).reduce((size, byte) => size * 128 + byte, 0);
}

/** Resolves to where a packet starts every tenth of a second, or to null for any other format. */
export async function seekTable(file) {
  const table = { times: [], offsets: [] };
  let [offset, seconds, gaps, gapBytes] = [0, 0, 0, 0];
  while (offset < file.size) {
    const end = offset + READ_BYTES + LOOKAHEAD_BYTES;
    const bytes = new Uint8Array(await file.slice(offset, end).arrayBuffer());
    let at = 0;
    while (at < Math.min(bytes.length, READ_BYTES)) {
      const packet = packetAt(bytes, at);
      // Other bytes can look like one header, but hardly like two in a row.
      if (packet && (!gapBytes || packetAt(bytes, at + packet.size)?.seconds === packet.seconds)) {
        if (seconds >= table.times.length * ENTRY_SECONDS) {
          table.times.push(seconds);
          table.offsets.push(offset + at);
        }
        seconds += packet.seconds;
        at += packet.size;
        gapBytes = 0;
      } else {
        if (!gapBytes++ && ++gaps > SPARE_GAPS + seconds * GAPS_A_SECOND) return null;
        if (gapBytes > MAX_LEADING_BYTES && seconds < MIN_SECONDS) return null;
        at += tagSize(bytes, at) || 1;
      }
    }
    offset += at;
  }
  return seconds >= MIN_SECONDS ? table : null;
}
