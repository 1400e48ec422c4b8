import { type PolicyOptions, policySchema } from "../policy/rules.ts";
import type { Field } from "./field.ts";
import type { Admit } from "./trust.ts";
import { readValue } from "./values.ts";

/** Reads the `policy:` section. Any file may tighten the policy. */
export async function readPolicy(section: Field | undefined, admit: Admit): Promise<PolicyOptions | undefined> {
  if (!section || section.shape === "empty") return undefined;
  const policy = readValue(policySchema, section);
  const loosening = [policy.allow?.length ? "allow" : [], policy.default === "allow" ? "default" : []].flat();
  const fields = loosening.map((key) => section.find([key]));
  await admit(fields, "lets a model act without asking");
  return policy;
}
