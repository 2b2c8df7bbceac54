AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: The `lambda-tasks` example behind a function URL, with a table and a queue for its tasks

Resources:
  ApiKey:
    Type: AWS::SecretsManager::Secret
    Properties:
      Description: The bearer token that MCP clients send
      GenerateSecretString: { PasswordLength: 48, ExcludePunctuation: true }

  StateKey:
    Type: AWS::SecretsManager::Secret
    Properties:
      Description: Encrypts the tasks in the table, and a call's state between its questions
      GenerateSecretString: { PasswordLength: 64, ExcludePunctuation: true }

  Logs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: 30

  # The server's backend: its tasks, the counts of its rate limit, and its changes.
  Table:
    Type: AWS::DynamoDB::Table
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: pk, AttributeType: S }
        - { AttributeName: list, AttributeType: S }
        - { AttributeName: place, AttributeType: S }
      KeySchema:
        - { AttributeName: pk, KeyType: HASH }
      GlobalSecondaryIndexes:
        - IndexName: jobs
          KeySchema:
            - { AttributeName: list, KeyType: HASH }
            - { AttributeName: place, KeyType: RANGE }
          Projection: { ProjectionType: ALL }
      TimeToLiveSpecification: { AttributeName: expires, Enabled: true }

  Queue:
    Type: AWS::SQS::Queue
    Properties:
      # Six times the function's timeout, as AWS advises. A run shortens this for its own message.
      VisibilityTimeout: 360
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt DeadLetters.Arn
        # A message is also delivered again when the table is down or its task is busy. This allows nearly eight hours of that.
        maxReceiveCount: 100

  DeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      MessageRetentionPeriod: 1209600

  Role:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: lambda.amazonaws.com }
            Action: sts:AssumeRole
      Policies:
        - PolicyName: run-tasks
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt Logs.Arn
              # Scan finds tasks that are still stored as one record.
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:Scan]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: dynamodb:Query
                Resource: !Sub "${Table.Arn}/index/jobs"
              # The program uses the first two, and the event source mapping the rest.
              - Effect: Allow
                Action:
                  - sqs:SendMessage
                  - sqs:ChangeMessageVisibility
                  - sqs:ReceiveMessage
                  - sqs:DeleteMessage
                  - sqs:GetQueueAttributes
                Resource: !GetAtt Queue.Arn

  Function:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/lambda/lambda-tasks/bootstrap.zip
      Runtime: provided.al2023
      Handler: bootstrap
      Architectures: [x86_64]
      MemorySize: 256
      Timeout: 60
      # A task goes from one invocation to the next through the queue. Lambda would stop that as a loop after about 16.
      RecursiveLoop: Allow
      Role: !GetAtt Role.Arn
      LoggingConfig:
        LogGroup: !Ref Logs
      Environment:
        Variables:
          TASK_TABLE: !Ref Table
          TASK_QUEUE_URL: !Ref Queue
          MCP_API_KEYS: !Sub "{{resolve:secretsmanager:${ApiKey}}}"
          MCP_STATE_KEY: !Sub "{{resolve:secretsmanager:${StateKey}}}"
      Events:
        # Wakes any task whose message was lost.
        Sweep:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)
            Input: '{"sweepTasks": true}'

  RunTasks:
    Type: AWS::Lambda::EventSourceMapping
    Properties:
      FunctionName: !Ref Function
      EventSourceArn: !GetAtt Queue.Arn
      # The tasks of one batch share an instance, and die with it.
      BatchSize: 1
      # Without this, Lambda removes a message that the function has put off.
      FunctionResponseTypes: [ReportBatchItemFailures]
      # How many tasks run at once, which `MCP_TASK_WORKERS` must match. The account's other concurrency is left to requests.
      ScalingConfig: { MaximumConcurrency: 32 }

  # The program checks the key. AWS_IAM would take the Authorization header, and MCP clients do not sign requests.
  Url:
    Type: AWS::Lambda::Url
    Properties:
      TargetFunctionArn: !GetAtt Function.Arn
      AuthType: NONE
      InvokeMode: BUFFERED

  # A URL needs both permissions. Neither lets anyone invoke the function directly.
  MayUseUrl:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref Function
      Principal: "*"
      Action: lambda:InvokeFunctionUrl
      FunctionUrlAuthType: NONE

  MayInvokeThroughUrl:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref Function
      Principal: "*"
      Action: lambda:InvokeFunction
      InvokedViaFunctionUrl: true

Outputs:
  Endpoint:
    Description: The URL to give MCP clients
    Value: !Sub "${Url.FunctionUrl}mcp"
  ApiKeySecret:
    Description: The secret that holds the API key
    Value: !Ref ApiKey
  DeadLetterQueue:
    Description: Messages that the function could not handle, each the id of a task
    Value: !Ref DeadLetters
