import { randomBytes } from "node:crypto";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { afterEach, describe, expect, test } from "vitest";
import { check, until } from "../../../src/conformance/case.ts";
import { testCloudBehaviours } from "../support/behaviours.ts";
import { testBulk } from "../support/bulk.ts";
import { describeCloud } from "../support/setup.ts";
import { DaytonaStandIn } from "./stand-in.ts";

const standIn = new DaytonaStandIn();
const create = (options = {}) => standIn.environment({ autoSourceBashrc: false, ...options });

describeCloud("daytona", standIn, () => {
  describe("as every cloud", () => testCloudBehaviours(standIn));

  describe("in particular", () => {
    afterEach(() => standIn.reset());

    test("the SDK is pointed at loopback", async () => {
      const { connect } = await import("../../../backends/daytona/account.ts");
      expect(Reflect.get(connect(), "apiUrl")).toMatch(/^http:\/\/127\.0\.0\.1:/);
    });

    test("options map to Daytona's units, rounded down, with no network unless it is asked for", async () => {
      await using env = create({ image: "node:24", cpu: 2.5, memory: "5000MB", disk: "8GB", gpu: 1, target: "eu" });
      await using online = create({ network: true, lifetimeMs: 61_000 });
      await env.start();
      await online.start();
      expect(standIn.running().map(({ request }) => request)).toMatchObject([
        {
          ...{ cpu: 2, memory: 4, disk: 8, gpu: 1, target: "eu", networkBlockAll: true, autoDeleteInterval: 0 },
          buildInfo: { dockerfileContent: "FROM node:24\n" },
        },
        { networkBlockAll: false, autoStopInterval: 2 },
      ]);
    });

    test.each([{ cpu: 0.5 }, { memory: "512MB" }, { image: "node\nRUN true" }])("%o is refused by name", (options) => {
      expect(() => create(options)).toThrow(Object.keys(options)[0]);
    });

    test("a persistent sandbox is not reopened with other settings", async () => {
      const first = create({ persistent: true, taskId: "settings", network: true });
      await first.start();
      await first.cleanup();
      await expect(create({ persistent: true, taskId: "settings" }).start()).rejects.toThrow(
        /network true.*network false/,
      );
      expect(standIn.running()).toEqual([]);
    });

    test("a rate limit met while the new sandbox is polled makes no second one", async () => {
      standIn.traffic.inject("other", { status: 429 });
      await using env = create();
      await env.start();
      expect(standIn.traffic.count("create")).toBe(1);
    });

    test("the one-shot driver's piped stdin is not harmed by the newlines that Daytona adds", async () => {
      await using env = create({ driver: "one-shot" });
      const stdin = randomBytes(1_500_000);
      const { stdout } = await env.execute("cat", { stdin, encoding: "buffer", maxOutputBytes: 2_000_000 });
      expect(stdout.equals(stdin)).toBe(true);
    });

    test("output that nobody reads is left at Daytona, and all of it arrives later", async () => {
      await using env = create();
      const { sandbox } = await env.session();
      const flood = "yes $(printf %09999d 0) | head -n 2000; touch /tmp/done; sleep 300";
      const process = await sandbox.startProcess(["sh", "-c", flood], new AbortController().signal);
      await until("all is printed", () => existsSync(standIn.running()[0].machine.hostPath("/tmp/done")));
      await until("only the resident's log is followed", () => standIn.streams.size === 1);
      let size = 0;
      process.stdout.on("data", (chunk) => {
        size += chunk.length;
      });
      await until("the rest has arrived", () => size === 20_000_000, 40_000);
      process.close();
    });

    testBulk(standIn);

    test("snapshots hold no session's log, are listed over pages, and fix the resources", async () => {
      await using env = create();
      const snapshots = [];
      for (let count = 0; count < 3; count++) {
        await check(env, "true");
        snapshots.push(await env.snapshot());
      }
      for (const { path } of standIn.snapshots.values()) {
        const logs = join(path, "root/.daytona/sessions");
        expect([existsSync(logs), readdirSync(logs)]).toEqual([true, []]);
      }
      const listed = await env.backend.listSnapshots(env.options);
      expect(listed.map(({ id }) => id)).toEqual(snapshots.map(({ id }) => id));
      await expect(create({ snapshot: snapshots[0], cpu: 4 }).start()).rejects.toThrow("fixes cpu");
    });
  });
});
