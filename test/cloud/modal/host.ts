// A host that starts a sandbox, says so, and stays until it is killed.
import { ModalEnvironment } from "../../../backends/modal/index.ts";
import { assertLoopback } from "../support/stand-in.ts";

assertLoopback(process.env.MODAL_SERVER_URL);
const env = new ModalEnvironment(JSON.parse(process.argv[2]));
await env.execute("echo unsaved >> log; echo ready; sleep 300", { onStdout: () => console.log("ready") });
