import { execFileSync, type SpawnOptions, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";

/**
 * Mounts and processes of their own. Every process in it is the test's, so none is missed and no stranger is signalled.
 * The kernel ends them all and drops the mounts when the first one's stdin closes, also if the test is killed.
 */
export async function startMachine({ offline = false } = {}) {
  const kinds = ["--mount", "--pid", ...(offline ? ["--net"] : [])];
  const flags = [...kinds, "--fork", "--mount-proc", "--propagation", "slave"];
  const holder = spawn("unshare", [...flags, "bash", "-c", "echo; read"], { stdio: ["pipe", "pipe", "inherit"] });
  const ended = once(holder, "exit");
  await Promise.race([once(holder.stdout, "data"), ended.then(() => Promise.reject(new Error("unshare failed")))]);
  const own = `/proc/${holder.pid}`;
  const enter = [`--target=${holder.pid}`, ...kinds.with(1, `--pid=${own}/ns/pid_for_children`), "--"];
  /** Where the test finds one of the machine's paths. */
  const path = (...parts: string[]) => join(own, "root", ...parts);
  const sh = (script: string) => execFileSync("nsenter", [...enter, "sh", "-ec", script], { encoding: "utf8" });

  return {
    path,
    sh,
    spawn: (argv: string[], options: SpawnOptions) => spawn("nsenter", [...enter, ...argv], options),
    processes: () => fs.readdirSync(path("proc")).flatMap((pid) => describeProcess(path("proc", pid))),
    /** Some may have ended since they were listed. */
    signal: (name: string, targets: { pid: number }[]) =>
      sh(`kill -${name} ${targets.map(({ pid }) => pid).join(" ")} 2>/dev/null || true`),
    mountDisk: (folder: string) => sh(`mkdir -p ${folder}; mount -t tmpfs -o size=32m guesthouse-test ${folder}`),
    /** Leaves `room` bytes on the disk at `folder`, and returns how to free it again. */
    fill(folder: string, room: number) {
      const { bavail, bsize } = fs.statfsSync(path(folder));
      sh(`fallocate -l ${bavail * bsize - room} ${folder}/filler`);
      return () => fs.rmSync(path(folder, "filler"));
    },
    async stop() {
      holder.stdin.end();
      await ended;
    },
  };
}

export type Machine = Awaited<ReturnType<typeof startMachine>>;

function describeProcess(folder: string) {
  if (!/\/\d+$/.test(folder)) return [];
  try {
    const [, pid, name, state, parent] = /^(\d+) \((.*)\) (\S) (\d+)/s.exec(fs.readFileSync(`${folder}/stat`, "utf8"));
    return [{ pid: Number(pid), name, state, parent: Number(parent) }];
  } catch (error) {
    if (error.code === "ENOENT" || error.code === "ESRCH") return [];
    throw error;
  }
}
