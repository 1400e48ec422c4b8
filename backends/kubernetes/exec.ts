import { promisify } from "node:util";
import { abortable, deferred } from "../../src/environment/abort.ts";
import { RemoteProcess } from "../cloud/process.ts";
import { type Cluster, REQUEST_TIMEOUT_MS } from "./cluster.ts";
import { SDK } from "./config.ts";
import { CONTAINER } from "./spec.ts";

/** Each message starts with one of these bytes. */
const STDIN = 0;
const STDOUT = 1;
const STDERR = 2;
const STATUS = 3;
const CLOSE = 255;

/** Load balancers cut a quiet connection after as little as a minute. */
const PING_EVERY_MS = 20_000;

export interface Execution {
  process: RemoteProcess;
  /** The exit code, or undefined if the link closed without one. The process's streams are the caller's to end. */
  ended: Promise<number | undefined>;
}

/** Starts a process in a pod. The SDK's own `exec` has no flow control, so only its connection is used. */
export async function exec(
  cluster: Cluster,
  pod: string,
  argv: readonly string[],
  signal?: AbortSignal,
): Promise<Execution> {
  const query = new URLSearchParams({ container: CONTAINER, stdin: "true", stdout: "true", stderr: "true" });
  for (const word of argv) query.append("command", word);
  const ended = deferred<number | undefined>();
  const process = new RemoteProcess({
    write: (data) => send(Buffer.concat([Buffer.of(STDIN), data])),
    endInput: () => send(Buffer.of(CLOSE, STDIN)),
    release: async () => (await connecting).terminate(),
  });
  const { handler } = new (await SDK.load()).Exec(cluster.config);
  const connecting = handler.connect(`${cluster.path("pods")}/${pod}/exec?${query}`, null, (stream, data) => {
    if (stream === STATUS && data.length > 0) ended.resolve(exitCodeIn(data));
    if (stream === STDOUT || stream === STDERR) void print(stream === STDOUT ? "stdout" : "stderr", data);
    return true;
  });

  async function send(message: Buffer): Promise<void> {
    const socket = await connecting;
    // A write to a process that has ended is lost, as on a pipe. The end itself is told by `ended`.
    await Promise.allSettled([promisify(socket.send.bind(socket))(message)]);
  }

  async function print(name: "stdout" | "stderr", data: Buffer): Promise<void> {
    const room = process.print(name, data);
    if (!process[name].writableNeedDrain) return;
    (await connecting).pause();
    await room;
    (await connecting).resume();
  }

  try {
    const socket = await abortable(abortable(connecting, AbortSignal.timeout(REQUEST_TIMEOUT_MS)), signal);
    const pings = setInterval(() => socket.ping(), PING_EVERY_MS).unref();
    socket.on("close", () => {
      clearInterval(pings);
      ended.resolve(undefined);
    });
    return { process, ended: ended.promise };
  } catch (error) {
    process.close();
    // The SDK rejects with the socket's event.
    throw Reflect.get(Object(error), "error") ?? error;
  }
}

/** The status is a Kubernetes Status in JSON, which names an exit code only if that is not 0. */
function exitCodeIn(status: Buffer): number | undefined {
  if (status.includes('"status":"Success"')) return 0;
  const code = /"reason":"ExitCode","message":"(\d+)"/.exec(status.toString())?.[1];
  return code === undefined ? undefined : Number(code);
}
