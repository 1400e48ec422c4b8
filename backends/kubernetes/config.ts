import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import type { KubeConfig } from "@kubernetes/client-node";
import { messageOf } from "../../src/environment/errors.ts";
import { type Finding, notConfigured, unavailableError } from "../../src/environment/verdict.ts";
import { credentialsFinding, probeSdk, type Sdk } from "../cloud/sdk.ts";
import type { Options } from "./options.ts";

export const SDK = {
  package: "@kubernetes/client-node",
  range: "^2.0.2",
  node: "22.19",
  load: () => import("@kubernetes/client-node"),
} satisfies Sdk;

export const CREDENTIALS_FIX = "Set the kubeconfig option or KUBECONFIG to a file with which kubectl works.";

export function probe(options: Options): Promise<Finding> {
  return probeSdk(SDK, async () => (await read(options)).finding);
}

export async function loadConfig(options: Options): Promise<KubeConfig> {
  const { config, finding } = await read(options);
  if (finding.problem) throw unavailableError("kubernetes", { ...finding, problem: finding.problem });
  return config;
}

async function read({ kubeconfig, context }: Options): Promise<{ config: KubeConfig; finding: Finding }> {
  const config = new (await SDK.load()).KubeConfig();
  const { KUBECONFIG, KUBERNETES_SERVICE_HOST } = process.env;
  try {
    // Left to itself, the SDK would fall back on whatever listens at localhost:8080.
    if (kubeconfig) config.loadFromFile(kubeconfig);
    else if (KUBECONFIG || existsSync(join(homedir(), ".kube/config"))) config.loadFromDefault();
    else if (KUBERNETES_SERVICE_HOST) config.loadFromCluster();
    else return { config, finding: credentialsFinding(false, CREDENTIALS_FIX) };
  } catch (error) {
    // The later lines of a YAML error quote the file, tokens and all.
    const [why] = messageOf(error).split("\n");
    return { config, finding: notConfigured(`Its kubeconfig cannot be read (${why}). ${CREDENTIALS_FIX}`) };
  }
  if (context) config.setCurrentContext(context);
  if (config.getCurrentCluster()) return { config, finding: credentialsFinding(true, CREDENTIALS_FIX) };
  const names = config.getContexts().map(({ name }) => name);
  const lacking = `The kubeconfig has no cluster for the context ${JSON.stringify(config.getCurrentContext() ?? "")}.`;
  return {
    config,
    finding: notConfigured(`${lacking} Set context to one of: ${names.join(", ") || "(it has none)"}.`),
  };
}
