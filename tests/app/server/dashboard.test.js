// Drives the dashboard in Chromium. With SCREENSHOTS set to a folder, it saves a picture of each page.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';

import { chromium } from 'playwright-core';

import { liveUrl, program, put, Server, shop } from './server.js';

const executablePath = process.env.PATH.split(':').map((folder) => path.join(folder, 'chromium')).find(fs.existsSync);
const skip = !executablePath && !process.env.CI && 'SKIPPED: there is no chromium on the PATH';
const args = ['--disable-gpu', '--disable-quic', '--no-first-run', '--disable-background-networking', '--disable-component-update', '--disable-sync'];

async function open(t, server) {
  const browser = await chromium.launch({ executablePath, args });
  t.after(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1400, height: 860 } });
  const faults = [];
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('request', (request) => request.url().startsWith(server.url) || faults.push(request.url()));
  const visit = (name) => page.getByRole('navigation').getByRole('link', { name }).click();
  const rowWith = (hasText) => page.getByRole('row').filter({ hasText });
  const shoot = (name) => process.env.SCREENSHOTS && page.screenshot({ path: path.join(process.env.SCREENSHOTS, `${name}.png`) });
  return { page, faults, visit, rowWith, shoot };
}

test('the dashboard follows writes, retries dead work and survives a restart', { skip }, async (t) => {
  const command = ['sh', '-c', 'test -e mended'];
  const server = await Server.start(t, { ...shop, jobs: { receipt: { command, maxAttempts: 1 } }, consumers: { audit: { command, maxRetries: 0 } } });
  const db = server.client();
  const markup = '<img src=x onerror=alert(1)>';
  await db.transact([put({ id: 'a', customer: markup, total: 5 }), { op: 'enqueue', kind: 'receipt', payload: markup }, { op: 'enqueue', kind: 'unworked' }]);
  await server.reaches('jobs{kind="receipt",state="dead"}', 1);
  await server.reaches('consumer_dead_letters{consumer="audit"}', 1);
  fs.writeFileSync(path.join(server.folder, 'mended'), '');

  const { page, faults, visit, rowWith, shoot } = await open(t, server);
  await page.goto(server.url);
  page.on('load', () => faults.push('a reload'));
  for (const [token, expected] of [['wrong', page.getByText('MR2016')], ['admin', page.locator('.tree').getByText('revenue')]]) {
    await shoot('login');
    await page.getByLabel('Token').fill(token);
    await page.getByRole('button', { name: 'Sign in' }).click();
    await expected.waitFor();
  }
  await shoot('overview');

  await visit('revenue');
  await rowWith(markup).waitFor();
  await db.transact(put({ id: 'b', customer: 'bob', total: 41 }));
  await rowWith('bob41').waitFor();
  await page.locator('.bars').getByText('bob').waitFor();
  assert.equal(await page.locator('main img').count(), 0);

  assert.equal(await server.stop(), 0);
  await page.getByText('Reconnecting').waitFor();
  await server.start();
  await db.transact(put({ id: 'c', customer: 'bob', total: 1 }));
  await rowWith('bob42').waitFor();
  await page.getByText('Live', { exact: true }).waitFor();
  await shoot('view');

  await visit('Jobs');
  await rowWith(markup).waitFor();
  await shoot('jobs');
  await rowWith(markup).getByRole('button', { name: 'Retry' }).click();
  await server.reaches('jobs{kind="receipt",state="done"}', 1);
  await page.getByRole('button', { name: /^waiting/i }).click();
  await rowWith('unworked').getByRole('button', { name: 'Cancel' }).click();
  await server.reaches('jobs{kind="unworked",state="cancelled"}', 1);

  await visit('Consumers');
  await rowWith('orders a').waitFor();
  await shoot('consumers');
  await rowWith('orders a').getByRole('button', { name: 'Retry' }).click();
  await page.getByText('No dead letters.').waitFor();

  await visit('Changes');
  await db.transact(put({ id: 'c', customer: 'bob', total: 2 }));
  await rowWith('total: 1 → 2').waitFor();
  await shoot('changes');

  await visit('Query');
  await page.getByLabel('Query').fill('select sum(total) as everything from orders');
  await page.getByRole('button', { name: 'Run' }).click();
  await page.getByRole('cell', { name: '48' }).waitFor();
  await shoot('query');
  await page.getByRole('button', { name: 'Explain' }).click();
  await page.locator('.facts').getByText(/SELECT/).first().waitFor();
  assert.deepEqual(faults, []);
});

test('a CSV file is two commands from a live chart', { skip }, async (t) => {
  const server = new Server(t, null, { MILLRACE_TOKEN: '' });
  fs.writeFileSync(path.join(server.folder, 'films.csv'), 'Title,Main genre,Gross\nAlpha,drama,10\nBeta,comedy,25.5\nGamma,drama,3\n');
  execFileSync(program, ['import', 'films', 'films.csv', '--create'], { cwd: server.folder });
  await server.start();

  const { page, faults, shoot } = await open(t, server);
  await page.goto(`${server.url}/#token=${server.madeToken}`);
  await page.locator('.bars', { hasText: 'drama2comedy1' }).waitFor();
  assert.ok(!page.url().includes(server.madeToken));
  await page.getByLabel('Chart value').selectOption({ index: 1 });
  await page.locator('.bars', { hasText: 'comedy25.5drama13' }).waitFor();
  execFileSync(program, ['import', 'films', '-', '--format', 'csv'], { cwd: server.folder, input: 'Title,Main genre,Gross\nDelta,drama,100\n' });
  await page.locator('.bars', { hasText: 'drama113comedy25.5' }).waitFor();
  await shoot('collection');

  // A page needs no module to follow a query.
  const first = await page.evaluate((url) => new Promise((resolve) => {
    new globalThis.EventSource(url).addEventListener('snapshot', (event) => resolve(JSON.parse(event.data)));
  }), `${liveUrl({ a: { sql: 'select count(*) as n from films' } })}&access_token=${server.madeToken}`);
  assert.deepEqual(first.rows, [{ n: 4 }]);
  assert.deepEqual(faults, []);
});
