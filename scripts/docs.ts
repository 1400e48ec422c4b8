// Brings the generated parts of the manual up to date. Run it with `npm run docs`.
import { writeFileSync } from "node:fs";
import { regenerate } from "./docs/generate.ts";
import { readPages } from "./docs/pages.ts";

for (const page of readPages()) {
  const text = await regenerate(page);
  if (text === page.text) continue;
  writeFileSync(page.path, text);
  console.log(`Updated ${page.name}`);
}
