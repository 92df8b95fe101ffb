# frozen_string_literal: true

installed = "node_modules/.package-lock.json"
file(installed => "package-lock.json") { sh "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund" }

desc "Run ESLint, Prettier and the type checker on the JavaScript"
task lint_js: installed do
  sh "node_modules/.bin/eslint", "--max-warnings=0"
  sh "node_modules/.bin/prettier", "--check", *FileList["*.js", "{bench,ext,spec}/**/*.js"]
  sh "node_modules/.bin/tsc"
end

desc "Test the pages in headless Chromium"
task browser: [:compile, installed] do
  sh({ "RUBY" => RbConfig.ruby }, "node", "--test", "--test-concurrency=1", *FileList["spec/browser/*.test.js"])
end
