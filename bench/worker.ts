// Measures one file's scenarios for main.ts.
import { findScenarios } from "./find.ts";
import { measure } from "./report.ts";

const [file = "", ...words] = process.argv.slice(2);
for (const scenario of await findScenarios(file, words)) process.send?.(await measure(scenario));
