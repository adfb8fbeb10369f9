<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>tine</groupId><artifactId>trident</artifactId><version>0</version>
  <dependencies>
    <dependency><groupId>org.apache.storm</groupId><artifactId>storm-server</artifactId><version>2.8.2</version></dependency>
  </dependencies>
</project>
