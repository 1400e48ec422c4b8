import { execFileSync } from "node:child_process";
import { expect, onTestFinished, test, vi } from "vitest";
import { Cluster } from "../../../backends/kubernetes/cluster.ts";
import { check } from "../../../src/conformance/case.ts";
import { describeWith } from "../../support/lab.ts";
import { newEnvironment, objectsOf, provide } from "./cluster.ts";

const refusal = (message: RegExp) => ({ code: "unsupported", message: expect.stringMatching(message) });

/** Stands in for a network plugin: after each delete, a pod whose policies allow no egress has its packets dropped. */
function enforcePolicies(env) {
  const remove = Cluster.prototype.delete;
  let rule: string[] | undefined;
  const spy = vi.spyOn(Cluster.prototype, "delete").mockImplementation(async function (...args) {
    await remove.apply(this, args);
    if (rule || !args[2]?.["metadata.name"]) return;
    const { metadata, status } = await this.get("pods", `guesthouse-${env.id}`);
    const egress = (await this.list("networkpolicies", {})).filter(
      ({ spec }) =>
        spec.policyTypes.includes("Egress") &&
        Object.entries(spec.podSelector.matchLabels).every(([key, value]) => metadata.labels[key] === value),
    );
    if (egress.length === 0 || egress.some(({ spec }) => spec.egress)) return;
    rule = ["FORWARD", "--source", status.podIP, "--jump", "DROP"];
    execFileSync("iptables", ["--insert", ...rule]);
  });
  onTestFinished(() => {
    spy.mockRestore();
    if (rule) execFileSync("iptables", ["--delete", ...rule]);
  });
}

describeWith("kubernetes", "with no network, as by default", () => {
  test("a cluster that does not enforce policies is found out and refused", async () => {
    await using env = newEnvironment({ network: undefined });
    await expect(env.start()).rejects.toMatchObject(refusal(/does not enforce NetworkPolicy.*Calico.*network to true/));
    expect(await objectsOf(env)).toEqual([]);
  });

  test("a cluster that does enforce them is accepted, and keeps one policy that denies all", async () => {
    await using env = newEnvironment({ network: false });
    enforcePolicies(env);
    await check(env, "echo hi", { stdout: "hi\n" });
    const policies = await objectsOf(env, "networkpolicies");
    expect(policies.map(({ spec }) => spec)).toEqual([
      { podSelector: expect.anything(), policyTypes: ["Ingress", "Egress"] },
    ]);
    await env.cleanup();
    expect(await objectsOf(env)).toEqual([]);
  });

  test("another policy that lets the pod out is refused by name", async () => {
    const matchExpressions = [{ key: "team", operator: "In", values: ["online"] }];
    await using policy = await provide("networking.k8s.io/v1", "NetworkPolicy", () => ({
      spec: { podSelector: { matchExpressions }, policyTypes: ["Egress"], egress: [{}] },
    }));
    await using env = newEnvironment({ network: false, podTemplate: { metadata: { labels: { team: "online" } } } });
    await expect(env.start()).rejects.toMatchObject(refusal(new RegExp(policy.name)));
  });
});
