import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";

/** A second program that uses Guesthouse, which a test can kill, or run as another user. */
export function startHostProcess(options, { user }: { user?: string } = {}) {
  const account = user && execFileSync("getent", ["passwd", user], { encoding: "utf8" }).split(":");
  const identity = account ? { uid: Number(account[2]), gid: Number(account[3]), home: account[5] } : null;
  const program = fileURLToPath(new URL("host-process-main.ts", import.meta.url));
  const child = spawn(process.execPath, ["--import", "tsx", program, JSON.stringify({ options, identity })], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  const exited = once(child, "exit");
  onTestFinished(() => void child.kill("SIGKILL"));
  const replies = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  return {
    async execute(command: string) {
      child.stdin.write(`${JSON.stringify(command)}\n`);
      return JSON.parse((await replies.next()).value);
    },
    descendants: () => descendantsOf(child.pid),
    kill: () => child.kill("SIGKILL"),
    async cleanup() {
      child.stdin.end();
      await exited;
    },
  };
}

function descendantsOf(ancestor: number) {
  const parents = readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name))
    .map((pid) => ({ pid: Number(pid), parent: parentOf(pid) }));
  const found = [ancestor];
  for (const pid of found) found.push(...parents.filter(({ parent }) => parent === pid).map((child) => child.pid));
  return found.slice(1);
}

function parentOf(pid: string) {
  try {
    return Number(/^PPid:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]);
  } catch (error) {
    if (error.code === "ENOENT" || error.code === "ESRCH") return undefined;
    throw error;
  }
}
