# A nightly evaluation on serverless compute. Edit nightly.yaml, then in this folder:
#   databricks bundle deploy
bundle:
  name: recspark

artifacts:
  recspark:
    type: whl
    build: python3 -m pip wheel --no-deps --wheel-dir dist ..
    path: .

resources:
  jobs:
    nightly:
      name: recspark nightly
      schedule:
        quartz_cron_expression: 0 0 6 * * ?
        timezone_id: UTC
      max_concurrent_runs: 1
      environments:
        - environment_key: default
          spec:
            environment_version: "3"
            dependencies: [./dist/*.whl]
      tasks:
        - task_key: evaluate
          environment_key: default
          python_wheel_task:
            package_name: recspark
            entry_point: recspark
            # The lag is the test window's length, so that the window is complete.
            parameters: [evaluate, "${workspace.file_path}/nightly.yaml", --date, "{{job.start_time.iso_date}}", --lag, "7"]

targets:
  production:
    default: true
