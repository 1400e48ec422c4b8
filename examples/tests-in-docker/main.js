// Runs a project's test suite in a container with no network, and brings its report back.
//   node examples/tests-in-docker/main.js [--project FOLDER] [--image IMAGE]
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { createEnvironment } from "guesthouse";

const { project, image } = parseArgs({
  options: {
    project: { type: "string", default: fileURLToPath(new URL("project", import.meta.url)) },
    image: { type: "string", default: "python:3.13-slim" },
  },
}).values;

// The folder is pushed before each command and pulled after it. Sync obeys .gitignore, so the report is named.
const env = await createEnvironment({ backend: "docker", image, sync: [{ host: project, include: ["report.txt"] }] });
try {
  const { returncode } = await env.execute("python3 -B -m unittest --verbose >report.txt 2>&1");
  const report = join(project, "report.txt");
  console.log(`${await readFile(report, "utf8")}\nThe report is at ${report}`);
  process.exitCode = returncode;
} finally {
  await env.cleanup();
}
