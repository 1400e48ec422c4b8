import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { check } from "../../src/conformance/case.ts";
import { createEnvironment } from "../../src/index.ts";
import { describeWith, lab } from "../support/lab.ts";
import { temporaryFolder } from "../support/processes.ts";

const PATIENT = { timeout: 20_000, interval: 200 };
const run = async (program: string, ...args: string[]) => (await promisify(execFile)(program, args)).stdout.trim();

function job(...flags: string[]) {
  const name = randomUUID();
  const queue = (format: string) => run("squeue", "--noheader", `--name=${name}`, `--format=${format}`);
  return {
    launcher: ["srun", "--unbuffered", `--job-name=${name}`, ...flags],
    state: () => queue("%T"),
    control: async (program: string, ...args: string[]) => run(program, ...args, await queue("%i")),
  };
}

describeWith(["slurm", "apptainer"], "under srun", () => {
  describe.each(["command", "singularity"])("%s", (backend) => {
    async function create(launcher: string[], context = {}) {
      const own = backend === "singularity" && { image: lab.apptainerImage, sandboxDir: await temporaryFolder() };
      return createEnvironment({ backend, launcher, ...own }, context);
    }

    test("a wait in the queue is progress, commands share the one job, and cleanup ends it", async () => {
      const { launcher, state, control } = job("--hold");
      const messages: string[] = [];
      const creating = create(launcher, { onProgress: ({ message }) => messages.push(message) });
      await expect.poll(() => messages.join(), PATIENT).toMatch(/queued and waiting for resources/);
      await control("scontrol", "release");
      await using env = await creating;

      const bytes = Buffer.from(Array.from({ length: 300_000 }, (_, index) => index % 256));
      const { stdout } = await env.execute("cat", { stdin: bytes, encoding: "buffer" });
      expect(stdout.equals(bytes)).toBe(true);
      await check(env, "sleep 300 >/dev/null 2>&1 & export KEPT=1");
      await check(env, 'echo "$KEPT"', { stdout: "1\n" });
      expect(await state()).toBe("RUNNING");
      await env.cleanup();
      await expect.poll(state, PATIENT).toBe("");
    });

    test("cancelling the wait takes the job out of the queue", async () => {
      const { launcher, state } = job("--hold");
      const cancel = new AbortController();
      const creating = create(launcher, { signal: cancel.signal }).catch((error) => error);
      await expect.poll(state, PATIENT).toBe("PENDING");
      cancel.abort();
      expect(await creating).toMatchObject({ code: "cancelled" });
      await expect.poll(state, PATIENT).toBe("");
    });

    test("a request that Slurm refuses is an error in Slurm's words", async () => {
      const refusal = { code: "start_failed", message: expect.stringMatching(/invalid partition/i) };
      await expect(create(job("--partition=absent").launcher)).rejects.toMatchObject(refusal);
    });

    test("a job that is ended from outside fails the running call", async () => {
      const { launcher, control } = job();
      await using env = await create(launcher);
      const started = Promise.withResolvers();
      const running = env
        .execute("trap '' TERM; echo; sleep 300", { onStdout: started.resolve })
        .catch((error) => error);
      await started.promise;
      await control("scancel", "--signal=KILL");
      expect(await running).toMatchObject({ code: "outcome_unknown" });
    });
  });
});
