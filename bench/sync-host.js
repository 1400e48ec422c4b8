// Pushes one large file and pulls it back under another name, in a process of its own, and prints the peak memory of
// both ends. It runs the built package, since a TypeScript loader would add its own memory.
import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { join } from "node:path";
import { createEnvironment } from "guesthouse";

const { options, host } = JSON.parse(process.argv[2]);
const env = await createEnvironment({ ...options, sync: [{ host }] });
try {
  await env.execute("mv big back");
  assert.ok(statSync(join(host, "back")).size > 0);
  // A command's parent is its keeper, whose parent is the resident.
  const { stdout } = await env.execute(
    "awk '/^VmHWM/ { print $2 }' /proc/$(awk '/^PPid/ { print $2 }' /proc/$PPID/status)/status",
  );
  console.log(
    JSON.stringify({ hostBytes: process.resourceUsage().maxRSS * 1024, residentBytes: Number(stdout) * 1024 }),
  );
} finally {
  await env.cleanup();
}
