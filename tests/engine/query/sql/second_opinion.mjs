// Replays the random queries of query_agreement_test.cpp on @jarenjs/json, and tallies how its
// answers differ from the evaluator's. Run it where that package is installed:
//   MILLRACE_QUERY_LOG=queries.jsonl test-actors '*random queries*'
//   node second_opinion.mjs queries.jsonl
import { readFileSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { compileJsonQuery } from '@jarenjs/json';

// Doubles that keep the order of the 64-bit integers that JavaScript would round together.
const spread = (line) => line
  .replaceAll('9007199254740993', '9007199254740994')
  .replaceAll('9223372036854775807', '9223372036854774784')
  .replaceAll('18446744073709551614', '18446744073709549568');

const rounded = (items) => JSON.stringify(items, (_, v) => (typeof v === 'number' ? +v.toPrecision(12) : v));

function kindOf(ours, theirs) {
  const failed = (outcome) => typeof outcome === 'string';
  if (isDeepStrictEqual(ours, theirs)) return 'same';
  if (failed(ours) || failed(theirs)) return `ours ${failed(ours) ? ours : 'items'}, theirs ${failed(theirs) ? theirs : 'items'}`;
  return rounded(ours) === rounded(theirs) ? 'rounding' : 'other items';
}

const tally = {};
let input;
for (const line of readFileSync(process.argv[2], 'utf8').split('\n').filter((l) => l.startsWith('{'))) {
  const entry = JSON.parse(spread(line));
  if (entry.input) { input = entry.input; continue; }
  let theirs;
  try { theirs = compileJsonQuery(entry.query).items(input, entry.externals); } catch (e) { theirs = e.code; }
  const kind = kindOf(entry.evaluator, theirs);
  tally[kind] = (tally[kind] ?? 0) + 1;
  if (kind !== 'same' && tally[kind] <= 3) console.log(kind, JSON.stringify({ ...entry, theirs }));
}
console.log(tally);
