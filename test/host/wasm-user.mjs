// A user's program, which never closes its Host. Its arguments are a workspace and Python to run.
import { createEnvironment, Host } from "guesthouse";

const [path, code] = process.argv.slice(2);
const environment = await createEnvironment({ backend: "local", autoSourceBashrc: false, python: "no-such-python" });
const host = new Host({ environment, workspace: { path, write: true } });
const { result, error, confinement } = await host.run(
  { code },
  { onStdout: (chunk) => void process.stdout.write(chunk) },
);
console.log(
  JSON.stringify({ result, error, profile: confinement?.profile, driver: (await environment.session()).driver.kind }),
);
await environment.cleanup();
