import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { KubernetesEnvironment } from "../../../backends/kubernetes/index.ts";
import { check } from "../../../src/conformance/case.ts";
import { loadConfig } from "../../../src/index.ts";
import { describeWith, lab } from "../../support/lab.ts";
import { temporaryFolder } from "../../support/processes.ts";
import { kubectl, newEnvironment, objectsOf, provide } from "./cluster.ts";

const PATIENT = { timeout: 45_000, interval: 500 };
const failure = (code: string, message: RegExp) => ({ code, message: expect.stringMatching(message) });
const container = (fields) => ({ podTemplate: { spec: { containers: [{ name: "sandbox", ...fields }] } } });
const listed = (env: KubernetesEnvironment) => KubernetesEnvironment.backend.list(env.options);

test.each([
  ["YAML", ""],
  ["text", "|"],
])("a template that the config file gives as %s keeps its types", async (_, style) => {
  const path = join(await temporaryFolder(), "guesthouse.yaml");
  const template = '{ spec: { priority: 1, hostUsers: false, hostname: "007", volumes: null } }';
  await writeFile(path, `terminal:\n  env: kubernetes\n  kubernetes_pod_template: ${style}\n    ${template}\n`);
  const { podTemplate } = (await loadConfig({ path })).environment;
  expect(newEnvironment({ kubeconfig: path, image: "any", podTemplate }).options.podTemplate).toEqual({
    spec: { priority: 1, hostUsers: false, hostname: "007", volumes: null },
  });
  expect(() => newEnvironment({ podTemplate: "spec: [" })).toThrow(/podTemplate.*YAML text/);
});

describeWith("kubernetes", "a pod", () => {
  test.concurrent("has no token and no way to more privilege, gets its options and template, and is gone after cleanup", async ({
    expect,
  }) => {
    await using runtime = await provide("node.k8s.io/v1", "RuntimeClass", () => ({ handler: "runc" }));
    await using env = newEnvironment({
      cpu: 0.5,
      memory: "256MB",
      runtimeClass: runtime.name,
      nodeSelector: { "kubernetes.io/hostname": "lab" },
      pullSecrets: ["registry"],
      taskId: "any text: é/?",
      podTemplate: {
        metadata: { labels: { team: "evals", guesthouse: null } },
        spec: { containers: [{ name: "sandbox", securityContext: { runAsUser: 4242 } }] },
      },
    });
    const facts =
      "id -u; ls /var/run/secrets 2>/dev/null; grep -E 'NoNewPrivs|Seccomp:' /proc/self/status; touch a; pwd";
    await check(env, facts, { output: "4242\nNoNewPrivs:\t1\nSeccomp:\t2\n/workspace\n" });
    expect(await objectsOf(env)).toMatchObject([
      {
        metadata: { labels: { team: "evals", guesthouse: "1" } },
        spec: {
          activeDeadlineSeconds: 86_400,
          runtimeClassName: runtime.name,
          nodeSelector: { "kubernetes.io/hostname": "lab" },
          imagePullSecrets: [{ name: "registry" }],
          containers: [{ resources: { limits: { cpu: "500m", memory: "268435456" } } }],
        },
      },
    ]);
    expect(await listed(env)).toContainEqual(expect.objectContaining({ taskId: "any text: é/?", state: "running" }));
    await env.cleanup();
    expect(await objectsOf(env)).toEqual([]);
  });

  test.concurrent("runs the one-shot driver on an image with no Python", async () => {
    await using env = newEnvironment({ image: lab.busyboxImage });
    await check(env, "cat; exit 3", { stdout: "in", returncode: 3 }, { stdin: "in" });
    // This much script is still on its way when the shell starts, so its stdin must stay open.
    await check(env, "wc -c", { stdout: "2000000\n" }, { stdin: "x".repeat(2_000_000) });
  });

  test.concurrent("that is killed for memory says so, to the running call and to the next", async ({ expect }) => {
    // With cgroups v1 only the greedy process is killed, so here that is the main one.
    const command = ["sh", "-c", `until [ -e /tmp/go ]; do sleep 0.2; done; exec python3 -c 'b"x" * 2**30'`];
    await using env = newEnvironment({ memory: "96MB", ...container({ command }) });
    const hog = env.execute("touch /tmp/go; sleep 300");
    await expect(hog).rejects.toMatchObject(failure("outcome_unknown", /OOMKilled.*Raise the memory option/));
    await expect(env.execute("true")).rejects.toMatchObject(failure("sandbox_lost", /OOMKilled/));
  });

  test.concurrent("that is evicted says so", async ({ expect }) => {
    // The finalizer keeps the pod's record for as long as the test needs it.
    await using env = newEnvironment({ podTemplate: { metadata: { finalizers: ["guesthouse.test/hold"] } } });
    const name = `guesthouse-${env.id}`;
    await env.start();
    const running = env.execute("sleep 300").catch((error) => error);
    const eviction = JSON.stringify({ apiVersion: "policy/v1", kind: "Eviction", metadata: { name } });
    try {
      await kubectl(["create", "--raw", `/api/v1/namespaces/default/pods/${name}/eviction`, "-f", "-"], eviction);
      expect(await running).toMatchObject(failure("outcome_unknown", /EvictionByEvictionAPI/));
    } finally {
      await kubectl(["patch", "pod", name, "--type", "merge", "-p", '{"metadata":{"finalizers":null}}']);
    }
  });

  test.concurrent("ends when its lease is not renewed, and the next start deletes it", async ({ expect }) => {
    await using env = newEnvironment({ lifetimeMs: 8000 });
    const { sandbox } = await env.session();
    const renew = vi.spyOn(sandbox.keepAlive, "renew");
    await check(env, "pkill sleep; pkill -x sh; sleep 11; echo renewed", { stdout: "renewed\n" });
    renew.mockResolvedValue();
    // Another test's start may be the one that deletes it.
    await expect.poll(async () => (await objectsOf(env))[0]?.status.phase, PATIENT).toBeOneOf(["Succeeded", undefined]);
    await using next = newEnvironment();
    await next.start();
    await expect.poll(() => objectsOf(env), PATIENT).toEqual([]);
  });

  test("keeps a persistent task's files in a claim, for one user at a time, until it is removed", async () => {
    const path = await temporaryFolder();
    await using volume = await provide("v1", "PersistentVolume", (name) => ({
      spec: {
        storageClassName: name,
        capacity: { storage: "1Gi" },
        accessModes: ["ReadWriteOnce"],
        hostPath: { path },
      },
    }));
    const options = { persistent: true, taskId: volume.name, storage: "1GB", storageClass: volume.name };
    await using first = newEnvironment(options);
    await check(first, "echo kept > note");
    await expect(newEnvironment(options).start()).rejects.toMatchObject(failure("start_failed", /is in use/));
    const { id } = (await first.session()).sandbox;
    await first.cleanup();

    await using second = newEnvironment(options);
    await check(second, "cat note", { stdout: "kept\n" });
    expect((await second.session()).sandbox.id).toBe(id);
    await second.cleanup();
    const task = (await listed(second)).find(({ taskId }) => taskId === volume.name);
    expect(task.state).toBe("stopped");
    await task.remove();
    await expect.poll(() => objectsOf(first), PATIENT).toEqual([]);
  });
});

describeWith("kubernetes", "a start that fails names the cause, and leaves nothing", () => {
  const missingVolume = {
    volumes: [{ name: "data", configMap: { name: "absent" } }],
    containers: [{ name: "sandbox", volumeMounts: [{ name: "data", mountPath: "/data" }] }],
  };

  test.each([
    ["no node fits", { gpus: 1, pendingTimeoutMs: 1 }, "start_failed", /Insufficient nvidia.com\/gpu/],
    ["no image", { image: "127.0.0.1:1/absent" }, "start_failed", /ImagePull.*pullSecrets/s],
    ["no volume", { podTemplate: { spec: missingVolume }, pendingTimeoutMs: 1 }, "start_failed", /FailedMount.*absent/],
    [
      "no storage",
      { persistent: true, taskId: "unbound", pendingTimeoutMs: 1 },
      "start_failed",
      /PersistentVolumeClaim/i,
    ],
    ["a slip in the template", container({ comand: [] }), "invalid_argument", /unknown field.*comand/],
    [
      "text for a number",
      container({ securityContext: { runAsUser: "1" } }),
      "invalid_argument",
      /cannot unmarshal string.*runAsUser.*podTemplate/,
    ],
    ["no role", { namespace: "kube-public" }, "authentication_failed", /cannot create.*deploy\/kubernetes.yaml/],
    ["no such context", { context: "labb" }, "unavailable", /"labb".*lab, admin/],
  ])("%s", async (_, options, code, message) => {
    await using env = newEnvironment(options);
    await expect(env.start()).rejects.toMatchObject(failure(code, message));
    await expect.poll(() => objectsOf(env), PATIENT).toEqual([]);
  });

  test("a wait for a node is shown as progress, and can be cancelled", async () => {
    const cancel = new AbortController();
    const onProgress = ({ message }) => /Unschedulable.*selector/.test(message) && cancel.abort();
    await using env = newEnvironment({ nodeSelector: { pool: "none" } }, { onProgress });
    await expect(env.start({ signal: cancel.signal })).rejects.toMatchObject({ code: "cancelled" });
    expect(await objectsOf(env)).toEqual([]);
  });

  test("a broken kubeconfig is not quoted", async () => {
    const kubeconfig = join(await temporaryFolder(), "config");
    await writeFile(kubeconfig, "users: [{ token: secret-token\n");
    const { problem } = await KubernetesEnvironment.backend.probe(newEnvironment({ kubeconfig }).options);
    expect(problem.message).toMatch(/cannot be read/);
    expect(problem.message).not.toContain("secret-token");
  });
});
