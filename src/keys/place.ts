import { callerGuard, fingerprintGuard, spareCallerGuard } from '../records/names.js'
import type { EntryNames } from '../store/store.js'
import type { KeyedOperation } from './types.js'

const NONE: string[] = []

/** The names that a request tries to claim. They change as it learns what is stored under them. */
export class Place {
  names: EntryNames
  /** The guards that stand for this very request, and stay with it wherever its record is. */
  private readonly requestGuards: string[] = NONE
  /** The stored redirects that it has followed. Guards that those hold are not in its way. */
  private passed: string[] = NONE

  constructor(private readonly operation: KeyedOperation) {
    const { id, callerGuards } = operation.identity
    this.names = [id]
    if (callerGuards.length === 0) return
    const byFingerprint = fingerprintGuard(id, operation.fingerprint)
    this.requestGuards = [id, byFingerprint]
    this.names = [id, byFingerprint, ...callerGuards]
  }

  /** A caller's guard that only points elsewhere stands for that caller's use of the key on another path. */
  isForOtherPath(guard: string, heldBy: string): boolean {
    return heldBy !== guard && !this.requestGuards.includes(guard)
  }

  hasPassed(id: string): boolean {
    return this.passed.includes(id)
  }

  moveTo(id: string, passing: string[] = NONE): void {
    this.passed = [...this.passed, ...passing]
    if (id !== this.names[0]) this.names = [id, ...this.requestGuards.filter((name) => name !== id)]
  }

  drop(guard: string): void {
    const [id, ...guards] = this.names
    this.names = [id, ...guards.filter((name) => name !== guard)]
  }

  /** Drops a guard that another caller holds. If it was this caller's only one, a spare takes its place. */
  stepAround(guard: string): void {
    const { id, caller } = this.operation.identity
    if (guard === callerGuard(id, caller)) this.names = [...this.names, spareCallerGuard(id, caller)]
    this.drop(guard)
  }
}
