import { execFileSync } from 'node:child_process'
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'

/** Version 0.1.0, which writes record format 1. */
const COMMIT = '8ab0cda'
const ROOT = fileURLToPath(new URL('../..', import.meta.url))
const HOME = join(ROOT, '.tools', `oncegate-${COMMIT}`)
const MAIN = join(HOME, 'dist/cli/main.js')

/** The released command, built once from the repository's history. It runs on the repository's `node_modules`. */
export function releasedBin() {
  if (existsSync(MAIN)) return MAIN
  mkdirSync(join(ROOT, '.tools'), { recursive: true })
  // Published by one rename, so that test files racing here need no lock.
  const draft = mkdtempSync(`${HOME}-`)
  const run = (command, ...args) => execFileSync(command, args, { cwd: ROOT, stdio: 'pipe' })
  try {
    const archive = join(draft, 'source.tar')
    run('git', 'archive', '--output', archive, COMMIT, 'src', 'package.json', 'tsconfig.json')
    run('tar', '-xf', archive, '-C', draft)
    run(join(ROOT, 'node_modules/.bin/tsc'), '--project', draft)
    renameSync(draft, HOME)
  } catch (error) {
    rmSync(draft, { recursive: true, force: true })
    if (existsSync(MAIN)) return MAIN
    const fix = 'The upgrade tests need it in the git history; in a shallow clone, run `git fetch --unshallow`.'
    throw new Error(`Could not build release ${COMMIT}. ${fix}\n${error.message}\n${error.stdout ?? ''}`)
  }
  return MAIN
}
