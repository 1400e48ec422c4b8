export { describeTools, type ToolDescription } from "./catalogue.ts";
export type { ToolData, ToolError, ToolResult } from "./result.ts";
export type { Changes, OutputListener } from "./tool.ts";
export { Toolbox, type ToolboxOptions, type ToolCallOptions } from "./toolbox.ts";
