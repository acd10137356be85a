// Related entities: loading a graph, and inserting in one unit of work.
import assert from 'node:assert/strict';

import { cell, JAREN } from './cells.mjs';
import { medianMs, range, sum } from './measure.mjs';
import { COUNT, STRING } from './orders.mjs';
import { betterDurability, jarenDurability, openBetter, openJaren } from './stores.mjs';

const KEY = { type: 'string', 'x-entity': { key: true } };
const many = (to, via) => ({ 'x-entity': { relation: { to, many: true, via, onDelete: 'cascade' } } });
const entity = (properties) => ({ schema: { type: 'object', required: ['id'], properties: { id: KEY, ...properties } } });
const GRAPH_MODEL = { entities: {
  User: entity({ name: STRING, age: COUNT, posts: many('Post', 'userId') }),
  Post: entity({ userId: STRING, title: STRING, stars: COUNT, comments: many('Comment', 'postId') }),
  Comment: entity({ postId: STRING, text: STRING }),
} };
const user = (i) => ({ id: `u${i}`, name: `user ${i}`, age: 20 + (i % 50) });
const graphRows = () => ({
  User: range(200).map(user),
  Post: range(2000).map((i) => ({ id: `p${i}`, userId: `u${i % 200}`, title: `post ${i}`, stars: i % 5 })),
  Comment: range(6000).map((i) => ({ id: `c${i}`, postId: `p${i % 2000}`, text: `comment ${i}` })),
});
const GRAPHS = {
  async [JAREN]() {
    const store = await openJaren(GRAPH_MODEL), users = store.sync.entity('User').asNoTracking();
    const unbounded = { maxRows: Infinity, maxBytes: Infinity }; // skips the per-include size checks
    return {
      durability: jarenDurability(store),
      insert(name, rows) { const set = store.sync.entity(name); for (const row of rows) set.add(row); store.sync.saveChanges(); },
      load: () => users.load({ include: { posts: { ...unbounded, include: { comments: unbounded } } } }),
      userCount: () => store.sync.execute({ $count: { $for: { it: '$.User[*]' }, $return: '$it' } }),
    };
  },
  async 'drizzle-orm'() {
    const [{ relations }, { sqliteTable, text, integer }, { drizzle }] =
      await Promise.all([import('drizzle-orm'), import('drizzle-orm/sqlite-core'), import('drizzle-orm/better-sqlite3')]);
    const db = await openBetter();
    db.exec(`CREATE TABLE User (id TEXT PRIMARY KEY, name TEXT, age INTEGER);
      CREATE TABLE Post (id TEXT PRIMARY KEY, userId TEXT REFERENCES User, title TEXT, stars INTEGER);
      CREATE TABLE Comment (id TEXT PRIMARY KEY, postId TEXT REFERENCES Post, text TEXT);
      CREATE INDEX by_user ON Post (userId); CREATE INDEX by_post ON Comment (postId)`);
    const User = sqliteTable('User', { id: text().primaryKey(), name: text(), age: integer() });
    const Post = sqliteTable('Post', { id: text().primaryKey(), userId: text(), title: text(), stars: integer() });
    const Comment = sqliteTable('Comment', { id: text().primaryKey(), postId: text(), text: text() });
    const schema = {
      User, Post, Comment,
      userLinks: relations(User, (r) => ({ posts: r.many(Post) })),
      postLinks: relations(Post, (r) => ({ user: r.one(User, { fields: [Post.userId], references: [User.id] }), comments: r.many(Comment) })),
      commentLinks: relations(Comment, (r) => ({ post: r.one(Post, { fields: [Comment.postId], references: [Post.id] }) })),
    };
    const orm = drizzle(db, { schema }), query = orm.query.User.findMany({ with: { posts: { with: { comments: true } } } }).prepare();
    return {
      durability: `${betterDurability(db)} (unvalidated)`,
      insert: (name, rows) => orm.insert(schema[name]).values(rows).run(),
      load: () => query.all(),
      userCount: () => db.prepare('SELECT count(*) FROM User').pluck().get(),
    };
  },
};
for (const [peer, open] of Object.entries(GRAPHS)) {
  cell('graph_load', peer, '', async () => {
    const g = await open();
    for (const [name, rows] of Object.entries(graphRows())) g.insert(name, rows);
    return { n: 8200, ...await medianMs(g.load, (users) => assert.deepEqual(
      [users.length, sum(users, (u) => u.posts.length), sum(users, (u) => sum(u.posts, (p) => p.comments.length))], [200, 2000, 6000])) };
  });
  cell('uow_insert', peer, '', async () => {
    const g = await open();
    let added = 0;
    const result = await medianMs(() => { g.insert('User', range(2000, added).map(user)); added += 2000; }, () => {});
    assert.equal(g.userCount(), added);
    return { n: 2000, ...result, durability: g.durability };
  });
}
