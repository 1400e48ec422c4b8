import { createEnvironment, Host } from "guesthouse";
import { z } from "zod";

const double = { name: "math.double", input: z.object({ n: z.number() }), handler: ({ n }) => 2 * n };
const environment = await createEnvironment({ backend: "local", records: true });
const host = new Host({ environment, capabilities: [double], profile: process.argv[2] });
const { result, error } = await host.run({ code: "result = math.double(n=inputs['a'])", inputs: { a: 21 } });
await host.close();
await environment.cleanup();
console.log(JSON.stringify({ result, error }));
