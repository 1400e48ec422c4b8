import { z } from "zod";
import { MiB } from "../environment/units.ts";
import type { Field } from "./field.ts";
import { readDuration, readSize, readValue } from "./values.ts";

export interface HermesKey {
  option: string;
  /** The backends that read it: one, or all that isolate. By default, every backend. */
  scope?: "docker" | "isolating";
  /** For a value in other units. Undefined leaves the option alone. */
  read?(field: Field, cwd: string): unknown;
}

const amountSchema = z.number().nonnegative();

const unlessZero = (read: (field: Field) => unknown) => (field: Field) =>
  Number(field.text()) === 0 ? undefined : read(field);

const megabytes = unlessZero((field) =>
  /b$|[kmgt]i?$/i.test(field.text().trim()) ? readSize(field) : Math.round(readValue(amountSchema, field) * MiB),
);

/** The keys of hermes-agent whose names or units differ from ours. They work in any config file. */
export const HERMES_KEYS: Record<string, HermesKey> = {
  lifetime_seconds: { option: "idleTimeoutMs", read: unlessZero(readDuration) },
  container_cpu: { option: "cpu", scope: "isolating", read: unlessZero((field) => readValue(amountSchema, field)) },
  container_memory: { option: "memory", scope: "isolating", read: megabytes },
  container_disk: { option: "disk", scope: "isolating", read: megabytes },
  container_persistent: { option: "persistent", scope: "isolating" },
  persistent_filesystem: { option: "persistent", scope: "isolating" },
  docker_forward_env: { option: "envPassthrough", scope: "docker" },
  docker_mount_cwd_to_workspace: {
    option: "volumes",
    scope: "docker",
    read: (field, cwd) => (readValue(z.boolean(), field) ? [`${cwd}:/workspace`] : undefined),
  },
};

/** Keys that only the agent acts on, each with the value that asks for nothing that Guesthouse does not do anyway. */
export const AGENT_KEYS = new Map<string, string | undefined>([
  ["home_mode", "auto"],
  ["persistent_shell", "true"],
  ["sandbox_dir", undefined],
  ["sudo_password", undefined],
  ["font_family", undefined],
]);

/** The key prefixes of its backends, and the backend of ours that also reads each. */
export const HERMES_PREFIXES: Record<string, string> = {
  docker: "docker",
  ssh: "ssh",
  singularity: "singularity",
  daytona: "daytona",
  modal: "managed_modal",
  vercel: "vercel_sandbox",
};

/** As `cwd`, these mean the backend's own default. */
export const DEFAULT_FOLDERS: ReadonlySet<string> = new Set([".", "auto", "cwd"]);
