import type { Report } from '../telemetry/events.js'

/** Cleans up after a bug. Each step runs even if the one before has met the same bug. */
export function cleanUp(report: Report, ...steps: (() => unknown)[]): void {
  for (const step of steps) {
    try {
      step()
    } catch (error) {
      report({ type: 'bug', error })
    }
  }
}
