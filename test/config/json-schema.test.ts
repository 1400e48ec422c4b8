import { Ajv } from "ajv";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { backendNames, loadBackend } from "../../backends/registry.ts";
import { configJsonSchema } from "../../src/config/json-schema.ts";
import { snakeCase } from "../../src/config/names.ts";

const schema = await configJsonSchema();
const isValid = new Ajv({ strict: false, logger: false }).compile(schema);

test("the schema accepts a full file", () => {
  const text = `
terminal:
  env: docker
  timeout: 3m
  variables: { PORT: 80 }
  docker_memory: 2GB
  ssh_port: \${PORT}
  container_memory: 5120
  modal_image: x
sync: [docs, { host: ., mode: push }]
environments:
  gpu: { env: ssh, ssh_host: gpu-box }
`;
  isValid(parse(text));
  expect(isValid.errors).toBeNull();
});

test.each([
  "terminal: { docker_imgae: x }",
  "terminal: { memory: 512 }",
  "terminal: { driver: fast }",
  "sync: [{ remote: /x }]",
  "environments: { gpu: { ssh_prot: 22 } }",
  "termnial: {}",
])("the schema rejects %s", (text) => {
  expect(isValid(parse(text))).toBe(false);
});

test.each(backendNames())("the schema has every option of %s", async (name) => {
  const options = Object.keys((await loadBackend(name)).backend.options.shape);
  const keys = Object.keys(Object(schema.definitions).terminal.properties);
  expect(keys).toEqual(expect.arrayContaining(options.map((option) => `${name}_${snakeCase(option)}`)));
});
