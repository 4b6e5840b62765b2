# From a folder that holds the tarball of `npm pack`: docker build -f serve/Dockerfile -t forerunner .
FROM node:24-slim
COPY forerunner-*.tgz /tmp/
RUN npm install --global /tmp/forerunner-*.tgz && npm cache clean --force
USER node
EXPOSE 8080
HEALTHCHECK CMD ["node", "-e", "fetch('http://127.0.0.1:8080/health').then((answer) => process.exit(answer.ok ? 0 : 1))"]
ENTRYPOINT ["forerunner"]
CMD ["serve", "--host", "0.0.0.0"]
