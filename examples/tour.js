// What `npm start` runs: a short tour on this machine, in a folder of its own.
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createEnvironment } from "guesthouse";

const folder = await mkdtemp(join(tmpdir(), "guesthouse-tour-"));
// The one line to change: { backend: "docker", image: "python:3.13-slim" }, or { backend: "ssh", host: "build-box" }.
const env = await createEnvironment({ backend: "local", cwd: folder });

async function show(command, options) {
  const { output, returncode, status, durationMs } = await env.execute(command, options);
  console.log(`$ ${command}\n${output}[${status}, code ${returncode}, ${Math.round(durationMs)} ms]`);
}

try {
  console.log("# The folder and exported variables carry over from one call to the next.");
  await show("mkdir notes && cd notes && export OWNER=Ada");
  await show('echo "$OWNER is in $(basename "$PWD")"');

  console.log("\n# Files go in and out as bytes.");
  await env.files.write("today.txt", "water the plants\n\nanswer the post\n");
  await show("grep -c . today.txt");

  console.log("\n# A failing command is a result. A timeout ends the whole process tree, and keeps the output so far.");
  await show("echo 'no such plant' >&2; exit 3");
  await show("echo started; sleep 60", { timeoutMs: 1000 });
} finally {
  await env.cleanup();
  await rm(folder, { recursive: true });
}
