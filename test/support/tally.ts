import type { Reporter, SerializedError, TestCase, TestModule } from "vitest/node";

/** Starts the reason of the one kind of skip that is never a failure: a case that its backend declares it cannot meet. */
export const DECLARED_GAP = "declared gap: ";

/** Ends the output with why tests were skipped, and the totals. With FAIL_ON_SKIP set, a skip is a failure. */
export default class Tally implements Reporter {
  onTestRunEnd(modules: readonly TestModule[], unhandled: readonly SerializedError[]) {
    const tests = (state: "passed" | "failed" | "skipped") =>
      modules.flatMap((module) => [...module.children.allTests(state)]);
    const skipped = tests("skipped");
    const refused = process.env.FAIL_ON_SKIP ? skipped.filter((test) => !reasonOf(test)?.startsWith(DECLARED_GAP)) : [];
    // A file that does not load, or a hook that throws, fails no test by name.
    const suites = modules.flatMap((module) => [module, ...module.children.allSuites()]);
    const broken = suites.filter((suite) => suite.errors().length > 0).length + unhandled.length;
    const failed = tests("failed").length + broken + refused.length;

    printReasons(skipped);
    for (const test of refused) console.log(`FAIL, since nothing may be skipped: ${fileOf(test)} > ${test.fullName}`);
    console.log(`${tests("passed").length} passed, ${failed} failed, ${skipped.length - refused.length} skipped`);
    if (refused.length > 0) process.exitCode = 1;
  }
}

function printReasons(skipped: TestCase[]) {
  // A test with no reason was left out by a filter on the command line, or by a hook that failed.
  for (const reason of [...new Set(skipped.flatMap((test) => reasonOf(test) ?? []))].sort()) {
    const tests = skipped.filter((test) => reasonOf(test) === reason);
    console.log(`Skipped ${tests.length}, ${reason}\n  in ${[...new Set(tests.map(fileOf))].join(", ")}`);
  }
}

function reasonOf(test: TestCase) {
  const result = test.result();
  return result.state === "skipped" ? result.note : undefined;
}

function fileOf(test: TestCase) {
  return test.module.relativeModuleId;
}
