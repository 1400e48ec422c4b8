import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { promisify } from "node:util";
import { KubernetesEnvironment } from "../../../backends/kubernetes/index.ts";
import { lab } from "../../support/servers.ts";

export const inLab = { kubeconfig: lab.kubeconfig, image: lab.pythonImage, network: true };

export function newEnvironment(options = {}, hooks = {}) {
  return new KubernetesEnvironment({ ...inLab, ...options }, hooks);
}

export async function kubectl(args: string[], input = "") {
  const running = promisify(execFile)("kubectl", ["--kubeconfig", lab.kubeconfig, "--context", "admin", ...args]);
  running.child.stdin?.end(input);
  return (await running).stdout;
}

/** The pods, policies and claims that an environment has in the cluster. */
export async function objectsOf({ id }, kinds = "pods,networkpolicies,persistentvolumeclaims") {
  return JSON.parse(await kubectl(["get", kinds, "-A", "-l", `guesthouse-owner=${id}`, "-o", "json"])).items;
}

/** Makes an object, with a name of its own, until the result is disposed of. */
export async function provide(apiVersion: string, kind: string, fields: (name: string) => object) {
  const name = `test-${randomUUID()}`;
  await kubectl(["create", "-f", "-"], JSON.stringify({ apiVersion, kind, metadata: { name }, ...fields(name) }));
  return { name, [Symbol.asyncDispose]: async () => void (await kubectl(["delete", kind, name, "--wait=false"])) };
}
