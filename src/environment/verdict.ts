import { z } from "zod";
import { GuesthouseError } from "./errors.ts";

const reasonSchema = z.enum([
  "sdk_missing",
  "node_too_old",
  "program_missing",
  "credentials_missing",
  "not_configured",
  "permission_denied",
  "unreachable",
  "unsupported_platform",
]);

const remediationSchema = z.enum([
  "install_sdk",
  "upgrade_node",
  "install_program",
  "set_credentials",
  "configure_backend",
  "grant_access",
  "start_service",
  "check_connection",
  "choose_other_backend",
]);

/** Whether a backend can be used. It holds codes only, so no path or credential can end up in it. */
export const verdictSchema = z.object({
  backend: z.string(),
  available: z.boolean(),
  reason: reasonSchema.nullable(),
  remediation: z.array(remediationSchema),
  probe: z
    .object({
      schemaVersion: z.literal(1),
      /** What was looked at, such as `dockerode` or `docker_engine`. */
      subject: z.string(),
      /** What the verdict is a claim about: an SDK that cannot be imported is a fact about this process only. */
      scope: z.enum(["process", "machine", "configuration", "remote"]),
      available: z.boolean(),
    })
    .nullable(),
});

export type Verdict = z.infer<typeof verdictSchema>;

export interface Problem {
  reason: z.infer<typeof reasonSchema>;
  remediation: Verdict["remediation"];
  /** The cause and the fix, for people. Unlike the verdict, it may name paths. */
  message: string;
  cause?: unknown;
}

/** What a backend's probe found. `probe` is null when nothing was looked at, as with an injected client. */
export interface Finding {
  probe: Pick<NonNullable<Verdict["probe"]>, "subject" | "scope"> | null;
  problem?: Problem;
}

export function toVerdict(backend: string, { probe, problem }: Finding): Verdict {
  const available = problem === undefined;
  return {
    backend,
    available,
    reason: problem?.reason ?? null,
    remediation: problem?.remediation ?? [],
    probe: probe && { schemaVersion: 1, ...probe, available },
  };
}

export function unavailableError(backend: string, finding: Finding & { problem: Problem }): GuesthouseError {
  const { message, reason, cause } = finding.problem;
  return new GuesthouseError("unavailable", `The ${backend} backend cannot be used. ${message}`, {
    retryable: reason === "unreachable",
    verdict: toVerdict(backend, finding),
    cause,
  });
}

/** The finding for a backend that needs a program which the host does not have. */
export function programMissing(subject: string, message: string): Finding & { problem: Problem } {
  return {
    probe: { subject, scope: "machine" },
    problem: { reason: "program_missing", remediation: ["install_program"], message },
  };
}

/** The finding for a backend whose options are missing or wrong. */
export function notConfigured(message: string): Finding & { problem: Problem } {
  return {
    probe: { subject: "options", scope: "configuration" },
    problem: { reason: "not_configured", remediation: ["configure_backend"], message },
  };
}
