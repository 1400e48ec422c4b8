import { relative } from "node:path";
import { type MappingInput, mappingsSchema } from "../../sync/mapping.ts";
import { Field } from "./field.ts";
import { resolveHostPath } from "./host-paths.ts";
import { readValue } from "./values.ts";

/** Reads the `sync:` section. A bare path is short for `host: path`. */
export function readMappings(section: Field | undefined): MappingInput[] {
  if (!section || section.shape === "empty") return [];
  const { source, path, value } = section;
  const items = [value].flat().map((item) => (typeof item === "string" ? { host: item } : item));
  const mappings = readValue(mappingsSchema, new Field(source, path, section.shape === "map" ? value : items));
  return mappings.map((mapping) => ({ ...mapping, host: resolveHostPath(mapping.host, source.folder) }));
}

/** A sandbox that could rewrite the config could rewrite its policy. Sync protects the usual names by itself. */
export function protectConfig(mapping: MappingInput, configPath: string): MappingInput {
  const inside = relative(mapping.host, configPath);
  if (/^(\.\.\/|$)|(^|\/)guesthouse\.ya?ml$/.test(inside)) return mapping;
  return { ...mapping, protect: [...(mapping.protect ?? []), `/${inside.replace(/[\\*?[\] ]/g, "\\$&")}`] };
}
