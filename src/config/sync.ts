import { type MappingInput, mappingsSchema } from "../../sync/mapping.ts";
import { pathsWithin } from "../../sync/places.ts";
import { hostPath } from "../environment/paths.ts";
import { Field } from "./field.ts";
import type { ConfigFile } from "./file.ts";
import { secretsPath } from "./hermes.ts";
import { readValue } from "./values.ts";

/** Reads the `sync:` section. A bare path is short for `host: path`. */
export function readMappings(section: Field | undefined): MappingInput[] {
  if (!section || section.shape === "empty") return [];
  const { source, path, value } = section;
  const items = [value].flat().map((item) => (typeof item === "string" ? { host: item } : item));
  const mappings = readValue(mappingsSchema, new Field(source, path, section.shape === "map" ? value : items));
  return mappings.map((mapping) => ({ ...mapping, host: hostPath(mapping.host, source.folder) }));
}

/** A sandbox that could rewrite the config could rewrite its policy. Sync protects the usual names by itself. */
export function protectConfig(
  mapping: MappingInput,
  { path, isHermes }: Pick<ConfigFile, "path" | "isHermes">,
): MappingInput {
  const obeyed = isHermes ? [path, secretsPath(path)] : [path];
  const inside = obeyed.flatMap((file) => pathsWithin(mapping.host, file));
  if (inside.includes("")) return mapping.mode === "pull" ? mapping : { ...mapping, mode: "push" };
  const unusual = inside.filter((file) => !/^guesthouse\.ya?ml$/.test(file));
  const patterns = unusual.map((file) => `/${file.replace(/[\\*?[\] ]/g, "\\$&")}`);
  return patterns.length > 0 ? { ...mapping, protect: [...(mapping.protect ?? []), ...patterns] } : mapping;
}
