import { createEnvironment, DockerEnvironment, defineCapability, Host } from "guesthouse";
import * as client from "guesthouse/client";
import { conformanceSuite } from "guesthouse/conformance";
import { z } from "zod";

const double = defineCapability({ name: "double", input: z.object({ n: z.number() }), handler: ({ n }) => 2 * n });
await using environment = await createEnvironment({ backend: "docker", image: "python:3.13-slim" });

export const output: string = (await environment.execute("ls")).output;
export const host = new Host({ environment, capabilities: [double] });
export const topics: string[] = Object.keys(conformanceSuite);
export const clientExports: string[] = Object.keys(client);

// These fail to compile only if the types have resolved, and have not become `any`.
// @ts-expect-error
new DockerEnvironment({ image: 3 });
// @ts-expect-error
await createEnvironment({ backend: "dokcer" });
