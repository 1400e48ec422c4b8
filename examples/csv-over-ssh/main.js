// Has a Guest on another machine summarise a CSV file that lies on this one. That machine needs only Python 3.8.
//   node examples/csv-over-ssh/main.js HOST     (a host name, or an alias from ~/.ssh/config)
import { readFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { createEnvironment, Host } from "guesthouse";

const [machine] = process.argv.slice(2);
if (!machine) {
  console.error("Name the machine to run on: node examples/csv-over-ssh/main.js HOST");
  process.exit(2);
}

const code = await readFile(new URL("summarise.py", import.meta.url), "utf8");
const environment = await createEnvironment({ backend: "ssh", host: machine });
// The Guest gets a private copy of the folder. Without `write: true`, nothing that it changes comes back.
const host = new Host({ environment, workspace: { path: fileURLToPath(new URL("data", import.meta.url)) } });
try {
  const { disposition, result, error } = await host.run({ code, inputs: { file: "sales.csv", group_by: "region" } });
  if (disposition === "completed") {
    console.log(JSON.stringify(result, null, 2));
  } else {
    console.error(error.traceback ?? error.message);
    process.exitCode = 1;
  }
} finally {
  await host.close();
  await environment.cleanup();
}
