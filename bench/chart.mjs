// Draws each ratio as a bar from 1×, on a logarithmic scale, with a mark at its target.
const [LEAST, MOST] = [0.25, 400];
const [LEFT, WIDTH, ROW, TOP] = [470, 400, 22, 48];

const x = (ratio) => (LEFT + (WIDTH * Math.log(ratio / LEAST)) / Math.log(MOST / LEAST)).toFixed(1);

function bar({ name, against, ratio, target }, i) {
  const y = TOP + i * ROW;
  const [from, to] = [Math.min(ratio, 1), Math.max(ratio, 1)].map(x);
  return `<text x="12" y="${y + 12}">${name}</text><text x="190" y="${y + 12}" fill="#667">${against}</text>
<rect x="${from}" y="${y + 1}" width="${Math.max(1, to - from).toFixed(1)}" height="14" fill="${ratio < target ? '#d9952c' : '#23857d'}"/>
<path d="M${x(target)} ${y - 1}v18" stroke="#112" stroke-width="2"/>
<text x="${Number(x(Math.max(ratio, target, 1))) + 7}" y="${y + 12}">${ratio.toFixed(2)}×</text>`;
}

/** @param {{name: string, against: string, ratio: number, target: number}[]} bars */
export function chart(bars) {
  const height = TOP + bars.length * ROW + 8;
  const grid = [0.5, 1, 2, 5, 10, 100].map((ratio) => `<path d="M${x(ratio)} ${TOP - 4}V${height - 8}" stroke="#dde"/><text x="${x(ratio)}" y="${TOP - 10}" text-anchor="middle" fill="#667">${ratio}×</text>`);
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${LEFT + WIDTH + 40} ${height}" font-family="sans-serif" font-size="11" fill="#112">
<rect width="100%" height="100%" fill="#fff"/>
<text x="12" y="20" font-size="13">Millrace's speed over its comparison's. The mark is the target, and amber misses it.</text>
${[...grid, ...bars.map(bar)].join('\n')}
</svg>
`;
}
