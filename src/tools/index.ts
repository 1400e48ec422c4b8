export { describeTools, type ToolDescription, type ToolName, type ToolTypes } from "./catalogue.ts";
export type { ToolData, ToolError, ToolResult } from "./result.ts";
export type { Changes, OutputListener } from "./tool.ts";
export { Toolbox, type ToolboxOptions, type ToolCallOptions } from "./toolbox.ts";
