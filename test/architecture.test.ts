import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";

/** A part may import itself and the layers before its own. */
const LAYERS = [
  ["src/environment"],
  ["backends", "sync", "src/policy", "src/records", "src/telemetry"],
  ["src/host"],
  ["src/create.ts"],
  ["src/config", "src/conformance", "src/pool"],
  ["src/batch", "src/tools"],
  ["src/server", "src/ai.ts"],
  ["src/client"],
  ["src/cli", "src/index.ts"],
];

const sources = ["src", "backends", "sync"].flatMap((root) =>
  readdirSync(root, { recursive: true })
    .map((file) => join(root, file))
    .filter((path) => /\.[jt]s$/.test(path)),
);

const partOf = (path: string) => LAYERS.flat().find((part) => `${path}/`.startsWith(`${part}/`));
const layerOf = (path: string) => LAYERS.findIndex((layer) => layer.includes(partOf(path)));

function importsOf(path: string) {
  const specifiers = readFileSync(path, "utf8").matchAll(/(?:from |import ?\(?)"(\.[^"]+)"/g);
  return [...specifiers].map(([, specifier]) => join(dirname(path), specifier));
}

test("every source file belongs to a layer", () => {
  expect(sources.length).toBeGreaterThan(100);
  expect(sources.filter((path) => layerOf(path) === -1)).toEqual([]);
});

test("imports point one way", () => {
  const wrong = sources.flatMap((path) =>
    importsOf(path)
      .filter((target) => partOf(target) !== partOf(path) && layerOf(target) >= layerOf(path))
      .map((target) => `${path} imports ${target}`),
  );
  expect(wrong).toEqual([]);
});
