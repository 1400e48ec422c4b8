// Holds sync's fs.watch handles. Node drops inotify's notice that its queue overflowed, and all of a thread's watches
// share one queue. In a thread of their own every event is ours to count, and a queue cannot overflow on fewer events
// than it holds. This file is plain JavaScript so that a worker can load it from the source and from a package alike.
import { readFileSync, watch } from "node:fs";
import { parentPort } from "node:worker_threads";

const queueLength = Number(readFileSync("/proc/sys/fs/inotify/max_queued_events", "utf8"));
/** @type {Map<number, { watchers: Map<string, import("node:fs").FSWatcher>, paths: Set<string>, since: number, lost: boolean }>} */
const trees = new Map();
let events = 0;

function unwatch(tree, folder) {
  const watcher = tree.watchers.get(folder);
  if (!watcher) return;
  watcher.close();
  tree.watchers.delete(folder);
  events += 1;
}

function watchFolder(tree, root, folder) {
  const rootName = root.slice(root.lastIndexOf("/") + 1);
  const watcher = watch(Buffer.from(`${root}/${folder}`, "latin1"), { encoding: "latin1" }, (_, name) => {
    events += 1;
    // An event about a watched folder itself comes with an empty name, or with its own.
    if (folder === "" && (!name || name === rootName)) tree.lost = true;
    else if (name && events - tree.since < queueLength) tree.paths.add(folder === "" ? name : `${folder}/${name}`);
  });
  watcher.on("error", () => {
    tree.lost = true;
  });
  unwatch(tree, folder);
  tree.watchers.set(folder, watcher);
}

const operations = {
  /** Returns whether every folder that can be listed is now watched. */
  watch(id, { root, folders }) {
    const tree = trees.get(id) ?? { watchers: new Map(), paths: new Set(), since: events, lost: false };
    trees.set(id, tree);
    for (const folder of folders) {
      try {
        watchFolder(tree, root, folder);
      } catch (error) {
        if (!["ENOENT", "ENOTDIR", "ELOOP", "EACCES", "ENAMETOOLONG"].includes(error.code)) return false;
      }
    }
    return true;
  },

  /** Returns the paths that have had an event, or null if some may have been lost. */
  async take(id) {
    // The barrier. The kernel queues an event before the call that caused it returns, and between two turns of the
    // loop lies one whole poll, which empties the queue.
    await new Promise((resolve) => setImmediate(() => setImmediate(resolve)));
    const tree = trees.get(id);
    if (!tree) return null;
    const paths = tree.lost || events - tree.since >= queueLength / 2 ? null : [...tree.paths];
    Object.assign(tree, { paths: new Set(), since: events, lost: false });
    return paths;
  },

  forget(id, { gone }) {
    const tree = trees.get(id);
    for (const folder of tree ? gone : []) unwatch(tree, folder);
  },

  close(id) {
    operations.forget(id, { gone: [...(trees.get(id)?.watchers.keys() ?? [])] });
    trees.delete(id);
  },
};

parentPort.on("message", async ({ request, operation, id, params }) => {
  parentPort.postMessage({ request, value: await operations[operation](id, params) });
});
