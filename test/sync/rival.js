// One of two processes that edit both sides of one folder, and sync it as fast as they can.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { FileSyncManager, LocalEnvironment } from "../../dist/src/index.js";

const [name, host, remote] = process.argv.slice(2);
const env = new LocalEnvironment({ autoSourceBashrc: false });
try {
  const sync = new FileSyncManager(env, [{ host, remote }]);
  await sync.push();
  process.send("ready");
  await once(process, "message");
  for (const turn of "0123456789") {
    writeFileSync(`${host}/up-${name}`, turn);
    writeFileSync(`${remote}/down-${name}`, turn);
    await sync.push();
    await sync.pull();
    assert.equal(readFileSync(`${remote}/up-${name}`, "utf8"), turn);
    assert.equal(readFileSync(`${host}/down-${name}`, "utf8"), turn);
  }
} finally {
  await env.cleanup();
  process.disconnect();
}
