import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { randomUUID } from "node:crypto";
import { EventEmitter } from "node:events";
import { appendFileSync, existsSync, mkdirSync, rmSync } from "node:fs";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import type { ServerResponse } from "node:http";
import { dirname, join } from "node:path";
import type {
  Command,
  CreateSessionRequest,
  SessionExecuteRequest,
  SessionExecuteResponse,
  SessionSendInputRequest,
} from "@daytona/toolbox-api-client";
import { type WebSocket, WebSocketServer } from "ws";
import { kill } from "../support/machine.ts";
import type { Box } from "../support/stand-in.ts";
import { Refusal } from "../support/traffic.ts";
import type { DaytonaStandIn } from "./stand-in.ts";

const MARKS = { stdout: "\x01\x01\x01", stderr: "\x02\x02\x02" };
const SESSION = "/toolbox/:box/process/session/:session";

/** A command in a session. Its log takes only whole lines of text, and its stdin opens late and never closes. */
class Job extends EventEmitter {
  readonly record: Command;
  readonly log: Buffer[] = [];
  readonly child: ChildProcessWithoutNullStreams;
  readonly #request: SessionExecuteRequest;
  readonly #folder: string;
  #startedAt = performance.now();

  constructor(box: Box, folder: string, request: SessionExecuteRequest) {
    super();
    this.record = { id: randomUUID(), command: request.command };
    this.#request = request;
    this.#folder = folder;
    this.child = box.machine.spawn(["bash", "-c", request.command]);
    for (const name of ["stdout", "stderr"] as const) {
      let unfinished = "";
      this.child[name].setEncoding("utf8").on("data", (text: string) => {
        const lines = (unfinished + text).split("\n");
        unfinished = lines.pop() ?? "";
        this.#append(name, lines);
      });
      this.child[name].on("end", () => this.#append(name, unfinished ? [unfinished] : []));
    }
    this.child.on("exit", (code) => {
      this.record.exitCode = code ?? 137;
      this.emit("exit");
    });
  }

  async write({ data }: SessionSendInputRequest) {
    if (this.record.exitCode !== undefined) throw new Refusal(410, "The command has completed");
    if (this.log.length === 0 && performance.now() - this.#startedAt < 200) throw new Refusal(500, "No input pipe");
    const lines = data.replace(/\n$/, "");
    if (!this.#request.suppressInputEcho) this.#append("stdout", [lines]);
    await new Promise((resolve) => this.child.stdin.write(`${lines}\n`, resolve));
  }

  /** Sends the log from its start. The socket closes when the command exits, though output may still be on its way. */
  follow(socket: WebSocket) {
    const send = (chunk: Buffer) => socket.send(chunk);
    const close = () => socket.close();
    for (const chunk of this.log) send(chunk);
    if (this.record.exitCode !== undefined) return close();
    this.on("output", send).on("exit", close);
    socket.on("close", () => this.off("output", send).off("exit", close));
  }

  #append(name: keyof typeof MARKS, lines: string[]) {
    if (lines.length === 0) return;
    const chunk = Buffer.from(lines.map((line) => `${MARKS[name]}${line.replaceAll("\0", "")}\n`).join(""));
    this.log.push(chunk);
    if (existsSync(this.#folder)) appendFileSync(join(this.#folder, "output.log"), chunk);
    this.emit("output", chunk);
  }
}

/** The API inside a sandbox: sessions and files. */
export class Toolbox {
  readonly sessions = new Map<string, { folder: string; jobs: Map<string, Job> }>();
  readonly #standIn: DaytonaStandIn;

  constructor(standIn: DaytonaStandIn) {
    this.#standIn = standIn;
    const { api } = standIn;
    api.on("POST /toolbox/:box/process/session", "other", ({ params, json }) => {
      const { sessionId } = json<CreateSessionRequest>();
      const folder = this.#box(params).machine.hostPath(`/root/.daytona/sessions/${sessionId}`);
      mkdirSync(folder, { recursive: true });
      this.sessions.set(sessionId, { folder, jobs: new Map() });
    });
    api.on(`DELETE ${SESSION}`, "other", ({ params }) => {
      const { folder, jobs } = this.#session(params);
      this.sessions.delete(params.session);
      for (const job of jobs.values()) kill(job.child, "SIGTERM");
      rmSync(folder, { recursive: true, force: true });
    });
    api.on(`POST ${SESSION}/exec`, "start", ({ params, json }): SessionExecuteResponse => {
      const { folder, jobs } = this.#session(params);
      const job = new Job(this.#box(params), folder, json());
      jobs.set(job.record.id, job);
      return { cmdId: job.record.id };
    });
    api.on(`GET ${SESSION}/command/:job`, "other", ({ params }) => this.#job(params).record);
    api.on(`POST ${SESSION}/command/:job/input`, "write", ({ params, json }) => this.#job(params).write(json()));
    api.on("POST /toolbox/:box/files/bulk-upload", "upload", async ({ params, body, request }) => {
      const form = await new Response(body, {
        headers: { "content-type": String(request.headers["content-type"]) },
      }).formData();
      const path = this.#box(params).machine.hostPath(String(form.get("files[0].path")));
      await mkdir(dirname(path), { recursive: true });
      await writeFile(path, (form.get("files[0].file") as Blob).stream());
    });
    api.on("POST /toolbox/:box/files/bulk-download", "download", async ({ params, json }) => {
      const [path] = json<{ paths: [string] }>().paths;
      const form = new FormData();
      form.set("file", new Blob([await readFile(this.#box(params).machine.hostPath(path))]), path);
      const reply = new Response(form);
      const bytes = Buffer.from(await reply.arrayBuffer());
      return (response: ServerResponse) => response.writeHead(200, Object.fromEntries(reply.headers)).end(bytes);
    });
    this.#serveLogs();
  }

  #serveLogs() {
    const { api, traffic, streams } = this.#standIn;
    const sockets = new WebSocketServer({ noServer: true });
    api.server.on("upgrade", async (request, socket, head) => {
      socket.on("error", () => socket.destroy());
      const [, , box = "", , , session = "", , id = ""] = String(request.url).split("/");
      try {
        api.authorize?.(request);
        const job = await traffic.serve("other", () => this.#job({ box, session, job: id }));
        sockets.handleUpgrade(request, socket, head, (client) => {
          const drop = () => client.terminate();
          streams.add(drop);
          job.follow(client.on("close", () => streams.delete(drop)));
        });
      } catch (error) {
        socket.end(`HTTP/1.1 ${error instanceof Refusal ? error.status : 500} Refused\r\n\r\n`);
      }
    });
  }

  #box(params: { box: string }) {
    const box = this.#standIn.boxes.get(params.box);
    if (!box?.machine.running) throw new Refusal(box ? 400 : 404, "The sandbox cannot be reached");
    return box;
  }

  #session(params: { box: string; session: string }) {
    this.#box(params);
    const session = this.sessions.get(params.session);
    if (!session) throw new Refusal(404, "No such session");
    return session;
  }

  #job(params: { box: string; session: string; job: string }) {
    const job = this.#session(params).jobs.get(params.job);
    if (!job) throw new Refusal(404, "No such command");
    return job;
  }
}
