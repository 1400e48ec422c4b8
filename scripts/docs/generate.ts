import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { z } from "zod";
import { cloudOptionsSchema } from "../../backends/cloud/options.ts";
import { loadBackend } from "../../backends/registry.ts";
import { snakeCase } from "../../src/config/names.ts";
import { featuresTable, ownOptionsTable, terminalTable } from "./backends.ts";
import { optionsTable, type Shape } from "./options.ts";
import { type Page, ROOT, readPage } from "./pages.ts";
import { code } from "./table.ts";
import { toolsReference } from "./tools.ts";

const GENERATED = /^<!-- generated: (.+) -->\n([\s\S]*?)^<!-- \/generated -->$/gm;
const INCLUDED = /^(<!-- from: (\S+) -->\n+```\w+\n)[\s\S]*?^```$/gm;

/** By the first word of a marker. Each gets the marker's other words, and the text that it is to replace. */
const GENERATORS: Record<string, (words: string[], written: string) => string | Promise<string>> = {
  options: async (words) => optionsTable(await importShape(words)),
  keys: async (words) => optionsTable(await importShape(words), "Key", (option) => code(keyOf(option))),
  cloud: () => ownOptionsTable(cloudOptionsSchema),
  backend: async ([name = ""]) => ownOptionsTable((await loadBackend(name)).backend.options),
  terminal: terminalTable,
  tools: toolsReference,
  features: (_, written) => featuresTable(written),
};

/** The text that a page should have: with its tables made from the schemas, and its included files as they now are. */
export async function regenerate({ name, text }: Page): Promise<string> {
  const sections = [...text.matchAll(GENERATED)];
  if (sections.length !== [...text.matchAll(/<!--\s*generated/g)].length) {
    throw new Error(
      `${name}: each <!-- generated: ... --> needs a line of its own, and a <!-- /generated --> below it.`,
    );
  }
  const fresh = await Promise.all(sections.map(([, marker = "", written = ""]) => generate(marker, written.trim())));
  return text
    .replace(GENERATED, (_, marker) => `<!-- generated: ${marker} -->\n\n${fresh.shift()}\n\n<!-- /generated -->`)
    .replace(INCLUDED, (_, opening, file) => `${opening}${readPage(file).text}\`\`\``);
}

async function generate(marker: string, written: string): Promise<string> {
  const [kind = "", ...words] = marker.split(" ");
  const generator = GENERATORS[kind];
  if (generator) return generator(words, written);
  throw new Error(`There is no table of the kind "${kind}". Choose one of: ${Object.keys(GENERATORS).join(", ")}.`);
}

async function importShape([file = "", name = ""]: string[]): Promise<Shape> {
  const schema: unknown = (await import(pathToFileURL(join(ROOT, file)).href))[name];
  if (schema instanceof z.ZodObject) return schema.shape;
  throw new Error(`${file} exports no zod object named ${name}.`);
}

/** In a config file, a time is written with its unit, under the option's name less `Ms`. */
function keyOf(option: string): string {
  return snakeCase(option.replace(/Ms$/, ""));
}
