// The registry of cells. A cell is one (workload, peer, variant), and runs in a process of its own.
import path from 'node:path';

export const JAREN = '@jarenjs/db', BETTER = 'better-sqlite3', TANSTACK = '@tanstack/db';

export const DIR = process.env.PEERS_CELL_DIR; // set in a cell's process only
export const dbFile = () => path.join(DIR, 'bench.db');

export const cells = [];
export const cell = (workload, peer, variant, run) => cells.push({ workload, peer, variant, run });

/** What the cell's process undoes before it exits, last first. */
export const cleanups = [];

/** Thrown by a cell that cannot run here, which is not a failure. */
export class Skip extends Error {}
