import { cpSync, mkdirSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { afterAll, expect, test } from 'vitest'
import { launch, stopAll, tempDir } from '../support/process.js'
import { ROOT } from './support.js'

afterAll(stopAll)

const ALLOWED = [
  ['keys', '../locks/locks.js'],
  ['keys/recovery', '../../store/store.js'],
  ['store/redis', '../../config/types.js'],
  ['proxy', '../telemetry/events.js'],
  ['proxy', '../http/incoming.js'],
  ['app', '../store/redis/backend.js'],
]
const REFUSED = [
  ['locks', '../keys/machine.js'],
  ['store/redis', '../../records/names.js'],
  ['base', '../config/types.js'],
  ['app', '../cli/terminal.js'],
  ['request', '../config/routes.js'],
  ['admin', '../telemetry/metrics.js'],
  ['keys', '../store/redis/backend.js'],
  ['proxy', '../http/listener/request.js'],
  ['proxy', 'node:http'],
  ['keys', 'undici'],
  ['keys', 'node:timers/promises'],
]

test('the linter refuses an import that runs the wrong way, or reaches for an adapter', async () => {
  const cwd = tempDir()
  for (const name of ['biome.json', '.biome']) cpSync(join(ROOT, name), join(cwd, name), { recursive: true })
  const files = [...ALLOWED, ...REFUSED].map(([folder, from], i) => {
    const file = `src/${folder}/case-${i}.ts`
    mkdirSync(dirname(join(cwd, file)), { recursive: true })
    writeFileSync(join(cwd, file), `import type { Thing } from '${from}'\n\nexport type Other = Thing[]\n`)
    return file
  })
  const flags = ['--vcs-enabled=false', '--reporter=github', '--max-diagnostics=none']
  const lint = launch(join(ROOT, 'node_modules/.bin/biome'), ['lint', ...flags], { cwd })
  await lint.exited
  const complaints = lint.stdout.split('\n').filter((line) => line.includes('noRestrictedImports'))
  expect(files.filter((file) => complaints.some((line) => line.includes(file)))).toEqual(files.slice(ALLOWED.length))
})
