// The table of TPC-H's queries: our median time, PostgreSQL's, and how many times as fast we are.
import { linesFrom, printHead, printRow, rounded } from './report.mjs';

const geometricMean = (numbers) => Math.exp(numbers.reduce((sum, one) => sum + Math.log(one), 0) / numbers.length);

function printTimes(name, { ms, postgres_ms }) {
  printRow([name, `${rounded(ms)} ms`, `${rounded(postgres_ms)} ms`, `${(postgres_ms / ms).toFixed(2)}×`]);
}

export function printTpch(ours) {
  const [{ rows, skipped }] = linesFrom(ours, 'tpch');
  if (skipped) throw new Error(skipped);
  printHead(['Query', 'Millrace', 'PostgreSQL', 'Ratio']);
  for (const name in rows) printTimes(name, rows[name]);
  const meanOf = (key) => geometricMean(Object.values(rows).map((row) => row[key]));
  printTimes('Geometric mean', { ms: meanOf('ms'), postgres_ms: meanOf('postgres_ms') });
}
