import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import type { IncomingMessage, ServerResponse } from "node:http";
import { dirname } from "node:path";
import type { Exchange, HttpApi } from "./support/http.ts";
import { kill } from "./support/machine.ts";
import type { StandIn } from "./support/stand-in.ts";
import { Refusal } from "./support/traffic.ts";

interface Running {
  child: ChildProcessWithoutNullStreams;
  listeners: Set<ServerResponse>;
}

interface Start {
  process: { cmd: string; args: string[] };
  stdin?: boolean;
}

/** envd, the daemon in each sandbox. Output that nobody listens to is lost, and a deadline ends the process. */
export class Daemon {
  /** Shortens every deadline that a client sends, such as the SDK's default of 60 s, to this. */
  readonly maxDeadlineMs = 1000;
  readonly #standIn: StandIn;
  readonly #running = new Map<number, Running>();
  #lastPid = 100;

  constructor(standIn: StandIn, api: HttpApi) {
    this.#standIn = standIn;
    api.on("GET /health", "other", ({ request }) => void this.#machine(request));
    api.on("POST /process.Process/Start", "start", (exchange) => this.#start(exchange));
    api.on("POST /process.Process/Connect", "other", ({ request, body }) => {
      const { pid } = JSON.parse(body.subarray(5).toString()).process;
      this.#find(request, pid);
      return (response: ServerResponse) => this.#stream(pid, response);
    });
    api.on("POST /process.Process/SendInput", "write", async ({ request, json }) => {
      const { process, input } = json<{ process: { pid: number }; input: { stdin: string } }>();
      const { stdin } = this.#find(request, process.pid).child;
      await new Promise((resolve) => stdin.write(Buffer.from(input.stdin, "base64"), resolve));
      return {};
    });
    api.on("POST /process.Process/CloseStdin", "other", ({ request, json }) => {
      this.#find(request, json<{ process: { pid: number } }>().process.pid).child.stdin.end();
      return {};
    });
    api.on("POST /files", "upload", async ({ request, query, body }) => {
      const path = this.#machine(request).hostPath(query.get("path") ?? "");
      const form = await new Response(body, {
        headers: { "content-type": `${request.headers["content-type"]}` },
      }).formData();
      await mkdir(dirname(path), { recursive: true });
      await writeFile(path, Buffer.from(await (form.get("file") as File).arrayBuffer()));
      return [{ name: "upload", path: query.get("path"), type: "file" }];
    });
    api.on("GET /files", "download", async ({ request, query }) => {
      const data = await readFile(this.#machine(request).hostPath(query.get("path") ?? ""));
      return (response: ServerResponse) => response.end(data);
    });
  }

  #machine({ headers }: IncomingMessage) {
    const machine = this.#standIn.boxes.get(String(headers["e2b-sandbox-id"]))?.machine;
    if (!machine?.running) throw new Refusal(502, "The sandbox was not found");
    return machine;
  }

  #find(request: IncomingMessage, pid: number) {
    this.#machine(request);
    const running = this.#running.get(pid);
    if (!running) throw new Refusal(404, `process with pid ${pid} not found`);
    return running;
  }

  #start({ request, body }: Exchange) {
    const { process, stdin }: Start = JSON.parse(body.subarray(5).toString());
    const machine = this.#machine(request);
    if (request.headers.authorization !== `Basic ${btoa("root:")}`) throw new Refusal(400, "only root is served here");
    const child = machine.spawn([process.cmd, ...process.args]);
    if (!stdin) child.stdin.end();
    if (request.headers["connect-timeout-ms"]) setTimeout(() => kill(child), this.maxDeadlineMs).unref();
    const pid = ++this.#lastPid;
    const listeners = new Set<ServerResponse>();
    this.#running.set(pid, { child, listeners });
    for (const name of ["stdout", "stderr"] as const) {
      child[name].on("data", (chunk: Buffer) => {
        // In pieces that end in the middle of lines, so that a dropped stream cuts one.
        for (let at = 0; at < chunk.length; at += 32_000) {
          const data = { [name]: chunk.toString("base64", at, at + 32_000) };
          for (const listener of listeners) listener.write(frame({ event: { data } }));
        }
      });
    }
    child.on("close", (code) => {
      this.#running.delete(pid);
      const end = frame({ event: { end: { exitCode: code ?? -1, exited: code !== null, status: "ended" } } });
      for (const listener of listeners) {
        if (machine.running) listener.end(Buffer.concat([end, frame({}, 2)]));
        else listener.destroy();
      }
    });
    return (response: ServerResponse) => this.#stream(pid, response);
  }

  #stream(pid: number, response: ServerResponse) {
    const listeners = this.#running.get(pid)?.listeners;
    const drop = () => {
      listeners?.delete(response);
      this.#standIn.streams.delete(drop);
      response.destroy();
    };
    listeners?.add(response);
    this.#standIn.streams.add(drop);
    response.on("close", drop).writeHead(200, { "content-type": "application/connect+json" });
    response.write(frame({ event: { start: { pid } } }));
  }
}

/** The Connect protocol's envelope. Flag 2 marks the last. */
function frame(message: object, flags = 0) {
  const body = Buffer.from(JSON.stringify(message));
  const header = Buffer.from([flags, 0, 0, 0, 0]);
  header.writeUInt32BE(body.length, 1);
  return Buffer.concat([header, body]);
}
