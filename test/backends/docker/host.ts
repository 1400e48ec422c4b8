// A host for tests to kill: it runs one command, says so, and stays busy in another.
import { DockerEnvironment } from "../../../backends/docker/index.ts";

const [options, command] = process.argv.slice(2);
const env = new DockerEnvironment(JSON.parse(options));
await env.execute(command);
await env.execute("echo ready; sleep 600", { onStdout: (text) => void process.stdout.write(text) });
